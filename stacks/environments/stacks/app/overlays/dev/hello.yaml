# The tag under test. To promote it, write it in the next overlay and run `sealift lock`.
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: hello}
spec:
  template:
    spec:
      containers:
        - image: docker.io/nginxinc/nginx-unprivileged:1.28
          env:
            - {name: ENVIRONMENT, value: dev}
