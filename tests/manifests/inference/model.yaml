apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: model
  namespace: ai
spec:
  template:
    metadata:
      annotations: {autoscaling.knative.dev/max-scale: "2"}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      initContainers:
        - {name: fetch, image: "quay.io/shop/tools:1"}
      containers:
        - image: nvcr.io/shop/model:1
          resources:
            limits: {nvidia.com/gpu: 1}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: evaluate
  namespace: ai
spec:
  schedule: "0 3 29 2 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: evaluate, image: "quay.io/shop/tools:1"}
