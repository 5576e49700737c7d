# yaml-language-server: $$schema=../contents.schema.json
# What to install. Put Kubernetes manifests, with their upstream image names, in workloads/ next to this file.
# After you change a version, an image or a chart, run `sealift lock`.
platforms: [linux/amd64]
knative:
  version: "$knative"
  serving: {ingress: kourier}
  # preset: runai
  # eventing: {sources: []}
# runtimeComponents: {version: "$rco"}
# charts:  # `sealift lock` renders them with helm. They are installed before prerequisites/ and Knative.
#   - name: cert-manager
#     chart: oci://quay.io/jetstack/charts/cert-manager
#     version: "v1.21.1"
#     namespace: cert-manager
#     values: {crds: {enabled: true}}
# images: [nvcr.io/nvidia/tritonserver:24.08-py3]
