# Staging has the same tag as dev, and therefore the same digest.
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: hello}
spec:
  template:
    spec:
      containers:
        - image: docker.io/nginxinc/nginx-unprivileged:1.28
          env:
            - {name: ENVIRONMENT, value: staging}
