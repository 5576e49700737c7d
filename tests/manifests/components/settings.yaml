apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: settings
  namespace: shop
  labels: {team: checkout}
  annotations: {example.com/owner: checkout}
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  applicationName: storefront
  applicationVersion: "2.1"
  pullPolicy: Always
  replicas: 2
  deployment:
    annotations: {example.com/tier: front}
    updateStrategy: {type: Recreate}
  env:
    - {name: CURRENCY, value: EUR}
    - name: DB_HOST
      valueFrom: {configMapKeyRef: {name: database, key: host}}
    - name: DB_PASSWORD
      valueFrom: {secretKeyRef: {name: database, key: password}}
  envFrom:
    - configMapRef: {name: database}
  probes:
    readiness: {httpGet: {path: /ready, port: 8080}}
    liveness: {tcpSocket: {port: 8080}, periodSeconds: 20}
    startup: {exec: {command: [/started]}, failureThreshold: 30}
  volumes:
    - name: uploads
      persistentVolumeClaim: {claimName: uploads}
  volumeMounts:
    - {name: uploads, mountPath: /uploads}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: database
  namespace: shop
data:
  host: db.shop.svc
---
apiVersion: v1
kind: Secret
metadata:
  name: database
  namespace: shop
stringData:
  user: shop
  password: ${sealift:secrets.database}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: uploads
  namespace: shop
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
