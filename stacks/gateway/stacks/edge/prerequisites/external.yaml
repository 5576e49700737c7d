# The Gateway for requests from outside the cluster.
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: knative-external
  namespace: eg-external
spec:
  provider:
    type: Kubernetes
    kubernetes:
      envoyService:
        name: knative-external
        type: LoadBalancer
      envoyDeployment:
        container:
          # The default is compiled into the controller, where `sealift lock` cannot find or replace it.
          image: docker.io/envoyproxy/envoy:distroless-v1.37.1
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: eg-external
spec:
  controllerName: gateway.envoyproxy.io/gatewayclass-controller
  parametersRef:
    group: gateway.envoyproxy.io
    kind: EnvoyProxy
    name: knative-external
    namespace: eg-external
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata:
  name: eg-external
  namespace: eg-external
spec:
  gatewayClassName: eg-external
  listeners:
    - name: http
      port: 80
      protocol: HTTP
      allowedRoutes:
        namespaces: {from: All}
