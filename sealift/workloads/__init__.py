"""Users' manifests: loading, offline validation, and rendering for a cluster that pulls from a mirror."""
