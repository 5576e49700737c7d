knative:
  version: "1.23.0"
  serving: {ingress: kourier}
