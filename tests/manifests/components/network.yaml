apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: ports
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  expose: true
  service:
    type: NodePort
    port: 80
    targetPort: 9080
    portName: web
    nodePort: 30480
    ports: [{name: metrics, port: 9100}]
    annotations: {example.com/balancer: internal}
    bindable: true
  monitoring:
    labels: {scrape: shop}
    endpoints: [{port: metrics, interval: 15s}]
---
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: secure
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  expose: true
  service: {port: 9443, certificateSecretRef: shop-tls}
  route:
    host: pay.shop.test
    pathType: Prefix
    certificateSecretRef: shop-tls
    termination: reencrypt
    insecureEdgeTerminationPolicy: Redirect
    annotations: {example.com/redirect: "true"}
---
apiVersion: v1
kind: Secret
metadata:
  name: shop-tls
  namespace: shop
type: kubernetes.io/tls
stringData: {tls.crt: placeholder, tls.key: placeholder}
