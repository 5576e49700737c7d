"""A user's project: loading stacks and their contents, validating them, and resolving and writing their locks."""
