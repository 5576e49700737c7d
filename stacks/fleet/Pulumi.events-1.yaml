# A spoke. For another, copy this file and change the cluster's and the profile's names.
config:
  sealift:contents: events
  sealift:registry: {mirroredBy: mirror}
  sealift:cluster: {context: events-1}
  sealift:hub:
    stack: hub
    context: hub
    clusterProfile: {name: events-1}
