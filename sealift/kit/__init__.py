"""The kit: the Python, Pulumi CLI, provider plugins and wheels with which a bare air-gapped host runs sealift.

`versions` pins what the kit contains, and `builder.download_kit` downloads it: release archives through `assets` and
wheels through `wheels`, into the content-addressed `cache`. `sealift_wheel` packs sealift itself.
"""
