"""Fakes of the registries and file servers that the connected host downloads from, and of their content."""
