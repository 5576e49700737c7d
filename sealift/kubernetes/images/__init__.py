"""Finds the image references in arbitrary manifests, and replaces them. No module here uses the network."""
