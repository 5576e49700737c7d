config:
  sealift:contents: app
  sealift:overlays: [staging]
  sealift:bundle: ../bundles
  sealift:registry: {url: registry.example.com/staging}
  sealift:cluster: {context: staging}
  sealift:ingress: {domain: staging.example.com}
