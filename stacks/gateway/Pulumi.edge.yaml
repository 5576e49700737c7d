# Serving on Envoy Gateway, and cert-manager, from one bundle. Copy this file and stacks/edge/ into a project.
config:
  sealift:registry:
    url: registry.example.com/knative
  sealift:cluster:
    context: edge
  sealift:ingress:
    domain: apps.example.com
    gateways:
      external: {class: eg-external, gateway: eg-external/eg-external, service: eg-external/knative-external}
      local: {class: eg-internal, gateway: eg-internal/eg-internal, service: eg-internal/knative-internal}
