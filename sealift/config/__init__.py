"""The models of the two files that users write, and the code that finds and reads those files.

The contents (`stacks/<name>/contents.yaml`) say what to install. The site (the stack's Pulumi config) says where.
"""

lazy from sealift.config.contents import Contents
lazy from sealift.config.site import Site

__all__ = ["Contents", "Site"]
