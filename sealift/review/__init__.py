"""`sealift review`: what changes between two revisions of a project.

It compares the plans of both revisions, so it needs no state, registry or cluster. `report` holds the workflow and
`markdown` the renderer.
"""
