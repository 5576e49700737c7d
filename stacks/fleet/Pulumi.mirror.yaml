# Pushes the images for the whole fleet. It has no cluster, and is the only stack here that pushes.
config:
  sealift:mirrorOnly: [hub, web, events]
  sealift:bundle: ../bundles
  sealift:registry:
    url: registry.example.com/knative
