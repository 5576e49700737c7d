"""Access to a live Kubernetes cluster.

`client` sends requests, with the settings from `kubeconfig` and `connection`, and `snapshot` caches reads. `health`
and `drift` store nothing in the cluster. `repairs`, `field_managers`, `service_accounts` and `jobs` make the writes
that Pulumi's resources cannot.
"""
