apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: search
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  createKnativeService: true
  expose: true
  service: {port: 9080, portName: http1}
  env: [{name: INDEX, value: products}]
  probes:
    readiness: {httpGet: {path: /ready, port: 9080}}
