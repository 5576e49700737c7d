"""Checks of a plan against the live cluster, which run before the first write.

`checks.run_preflight_checks` is the entry point for an update. The destroy guard also uses `ownership` and
`dependents`. `pull_credentials` is separate, because it contacts the registry.
"""
