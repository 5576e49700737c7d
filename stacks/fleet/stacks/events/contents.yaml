knative:
  version: "1.23.0"
  serving: false
  eventing: {sources: [redis]}
