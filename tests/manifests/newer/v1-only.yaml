apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata:
  name: hardened
  namespace: shop
spec:
  applicationImage: quay.io/shop/app:1
  manageTLS: false
  serviceAccount: {mountToken: false}
  securityContext: {readOnlyRootFilesystem: true}
  networkPolicy: {fromLabels: {team: checkout}}
  tolerations: [{key: dedicated, operator: Exists}]
  statefulSet:
    storage: {size: 1Gi, className: fast}
