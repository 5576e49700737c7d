"""The `status` command: a comparison of the registry and the cluster with a plan.

`collector.collect_status` runs the checks in `registry`, `pull_secrets` and `drift`, adds the notes from
`instructions`, and returns a `report.StatusReport`.
"""
