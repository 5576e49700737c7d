"""The private registry, and the names that images have in it."""
