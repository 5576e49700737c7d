apiVersion: rc.app.stacks/v1
kind: RuntimeComponent
metadata: {name: web, namespace: demo}
spec: {applicationImage: "quay.io/example/web:1", manageTLS: false}
---
apiVersion: v1
kind: Secret
metadata: {name: database, namespace: demo}
stringData: {url: "postgres://web:${sealift:secrets.password}@db/web"}
