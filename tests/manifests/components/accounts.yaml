apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: vendor
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  pullSecret: vendor-creds
---
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: reports
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  createKnativeService: true
  serviceAccountName: reporter
  pullSecret: vendor-creds
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: reporter
  namespace: shop
imagePullSecrets:
  - name: partner-creds
---
apiVersion: v1
kind: Secret
metadata:
  name: vendor-creds
  namespace: shop
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {}}'
---
apiVersion: v1
kind: Secret
metadata:
  name: partner-creds
  namespace: shop
type: kubernetes.io/dockerconfigjson
stringData:
  .dockerconfigjson: '{"auths": {}}'
