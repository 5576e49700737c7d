# Prod still has the previous tag.
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: hello}
spec:
  template:
    spec:
      containers:
        - image: docker.io/nginxinc/nginx-unprivileged:1.27
          env:
            - {name: ENVIRONMENT, value: prod}
