"""Fakes of the node, and of the controllers that have no real program in the sandbox."""
