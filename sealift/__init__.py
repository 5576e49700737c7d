"""Brings Knative and its workloads into air-gapped Kubernetes clusters."""
