sources:
  registries:
    docker.io: http://127.0.0.1:35933/docker.io
    gcr.io: http://127.0.0.1:35933/gcr.io
    ghcr.io: http://127.0.0.1:35933/ghcr.io
    icr.io: http://127.0.0.1:35933/icr.io
    nvcr.io: http://127.0.0.1:35933/nvcr.io
    quay.io: http://127.0.0.1:35933/quay.io
    registry.k8s.io: http://127.0.0.1:35933/registry.k8s.io
  chartRepository: http://127.0.0.1:39541/charts
  runtimeComponentOperator: http://127.0.0.1:39541/rco
  clusterInventory: http://127.0.0.1:39541/cluster-inventory
knative:
  version: 1.18.0
  eventing: {}
