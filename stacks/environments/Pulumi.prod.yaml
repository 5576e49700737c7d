config:
  sealift:contents: app
  sealift:overlays: [prod]
  sealift:bundle: ../bundles
  sealift:registry: {url: registry.example.com/prod}
  sealift:cluster: {context: prod}
  sealift:ingress: {domain: prod.example.com}
