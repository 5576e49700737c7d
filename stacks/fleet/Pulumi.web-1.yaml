# A spoke. For another, copy this file and change the cluster's and the profile's names.
config:
  sealift:contents: web
  sealift:registry: {mirroredBy: mirror}
  sealift:cluster: {context: web-1}
  sealift:hub:
    stack: hub
    context: hub
    clusterProfile: {name: web-1}
  sealift:ingress: {domain: web-1.example.com}
