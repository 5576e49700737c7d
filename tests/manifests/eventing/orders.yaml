apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: orders
  namespace: events
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: paid
  namespace: events
spec:
  broker: orders
  filter: {attributes: {type: order.paid}}
  subscriber: {uri: "http://ledger.shop.svc"}
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: tick
  namespace: events
spec:
  schedule: "*/5 * * * *"
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: orders}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: changes
  namespace: events
spec:
  serviceAccountName: watcher
  resources: [{apiVersion: v1, kind: Event}]
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: orders}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: watcher
  namespace: events
