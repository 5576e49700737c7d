"""Deletes the mirrored images that nothing needs, and keeps the records from which it knows who mirrored them."""
