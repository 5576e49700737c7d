# yaml-language-server: $schema=../contents.schema.json
# What to install. After a change of versions or images, run `sealift lock`.
platforms: [linux/amd64]
knative:
  version: "1.21.4"
  serving: {ingress: kourier}
runtimeComponents:
  version: "1.6.2"
