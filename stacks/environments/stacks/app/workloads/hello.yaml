apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
  namespace: demo
spec:
  template:
    spec:
      containers:
        - image: docker.io/nginxinc/nginx-unprivileged:1.27
          env:
            - {name: ENVIRONMENT, value: unset}
