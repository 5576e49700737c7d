apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: ordered
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  statefulSet: {}
---
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: ledger
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  statefulSet:
    annotations: {example.com/backup: daily}
    updateStrategy: {type: RollingUpdate}
    storage: {size: 1Gi, mountPath: /data}
---
apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: archive
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  volumeMounts:
    - {name: books, mountPath: /books, subPath: books}
  statefulSet:
    storage:
      volumeClaimTemplate:
        metadata: {name: books}
        spec:
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: 2Gi}}
