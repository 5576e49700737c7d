"""The manifests that install the Runtime Component Operator (RCO)."""
