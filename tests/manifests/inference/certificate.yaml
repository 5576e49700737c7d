# For `sealift:ingress.tlsSecret`. A real one takes its values from `sealift:secrets`.
apiVersion: v1
kind: Secret
metadata:
  name: wildcard
  namespace: knative-serving
type: kubernetes.io/tls
stringData: {tls.crt: placeholder, tls.key: placeholder}
