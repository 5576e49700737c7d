"""Knative releases and their configuration.

`operator_chart` and `operator_manifests` read an operator release, and `specs` configures it. `compatibility` and
`config_validation` reject unsupported versions and settings. `inventory` and `reservations` list the installed objects.
"""
