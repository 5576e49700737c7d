# `manageTLS` is on by default: cert-manager issues a certificate, which the operator mounts in /etc/x509/certs.
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: web
  namespace: demo
spec:
  applicationImage: docker.io/nginxinc/nginx-unprivileged:1.27
  service:
    port: 8080
