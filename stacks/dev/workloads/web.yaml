apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: web
  namespace: demo
spec:
  applicationImage: docker.io/nginxinc/nginx-unprivileged:1.27
  manageTLS: false  # the default needs cert-manager
  service:
    port: 8080
