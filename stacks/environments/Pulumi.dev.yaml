config:
  sealift:contents: app
  sealift:overlays: [dev]
  sealift:bundle: ../bundles
  sealift:registry: {url: registry.example.com/dev}
  sealift:cluster: {context: dev}
  sealift:ingress: {domain: dev.example.com}
