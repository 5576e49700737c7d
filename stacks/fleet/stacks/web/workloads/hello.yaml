apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: hello
  namespace: web
spec:
  template:
    spec:
      containers:
        - image: gcr.io/knative-samples/helloworld-go:latest
