# A cluster with an operator of its own. It shares the spokes' contents and the mirror.
config:
  sealift:contents: web
  sealift:registry: {mirroredBy: mirror}
  sealift:cluster: {context: lab}
