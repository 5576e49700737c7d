apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: default
  namespace: events
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: heartbeat
  namespace: events
spec:
  schedule: "* * * * *"
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: default}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: to-web
  namespace: events
spec:
  broker: default
  subscriber: {uri: "http://hello.web.web-1.example.com"}
