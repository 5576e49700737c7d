"""Health checks, which store nothing in the cluster.

`readiness.check_health` is the entry point. It selects a check by kind from `knative`, `workloads`, `rollouts` and
`pods`, which use `containers`, `image_pulls` and `events`. `findings` has the types that the checks return.
"""
