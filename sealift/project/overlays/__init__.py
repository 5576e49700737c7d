"""Overlays: directories of partial manifests that adapt one contents directory to an environment."""
