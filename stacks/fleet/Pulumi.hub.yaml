# The hub: it runs the operator, and no Knative of its own.
config:
  sealift:registry: {mirroredBy: mirror}
  sealift:cluster: {context: hub}
