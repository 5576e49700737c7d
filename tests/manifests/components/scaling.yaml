apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: scaling
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  autoscaling: {minReplicas: 1, maxReplicas: 3, targetCPUUtilizationPercentage: 60}
  resources:
    requests: {cpu: "0.1", memory: 64Mi}
    limits: {cpu: 1, memory: 128Mi}
  affinity:
    architecture: [amd64]
    nodeAffinityLabels: {kubernetes.io/os: "linux, freebsd"}
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 10
          preference:
            matchExpressions: [{key: disk, operator: In, values: [nvme]}]
    podAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 5
          podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {team: checkout}}}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 50
          podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {team: search}}}
  initContainers:
    - {name: migrate, image: "quay.io/shop/tools:1"}
  sidecarContainers:
    - {name: proxy, image: "quay.io/shop/tools:1"}
