"""Validation rules for workloads. `catalog` lists them with their IDs; the other modules implement the checks."""
