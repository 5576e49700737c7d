"""Readers and writers for OCI layouts, `docker save` archives and split tar files.

`layout` defines the format. `reader` and `docker_save` interpret the files that `tar_index` locates, and `writer` fills
an `output_file`. Both directions access bytes through `random_access`.
"""
