"""Building blocks that know nothing of images, Kubernetes or Pulumi: errors, files, YAML, text and threads."""
