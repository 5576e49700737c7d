# The Gateway for requests from inside the cluster.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: knative-internal
  namespace: eg-internal
spec:
  provider:
    type: Kubernetes
    kubernetes:
      envoyService:
        name: knative-internal
        type: ClusterIP
      envoyDeployment:
        container:
          # The default is compiled into the controller, where `sealift lock` cannot find or replace it.
          image: docker.io/envoyproxy/envoy:distroless-v1.37.1
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: eg-internal
spec:
  controllerName: gateway.envoyproxy.io/gatewayclass-controller
  parametersRef:
    group: gateway.envoyproxy.io
    kind: EnvoyProxy
    name: knative-internal
    namespace: eg-internal
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: eg-internal
  namespace: eg-internal
spec:
  gatewayClassName: eg-internal
  listeners:
    - name: http
      port: 80
      protocol: HTTP
      allowedRoutes:
        namespaces: {from: All}
