"""Kubernetes objects as plain data. Nothing in this package uses the network."""
