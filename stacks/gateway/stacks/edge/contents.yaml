charts:  # installed in this order, before prerequisites/
  - name: cert-manager
    chart: oci://quay.io/jetstack/charts/cert-manager
    version: "v1.21.1"
    namespace: cert-manager
    values:
      crds: {enabled: true}
  - name: envoy-gateway
    chart: oci://docker.io/envoyproxy/gateway-helm
    version: "v1.7.1"
    namespace: envoy-gateway-system
    values:
      config:
        envoyGateway:
          provider:
            kubernetes:
              deploy: {type: GatewayNamespace}  # each proxy runs in its Gateway's namespace
knative:
  version: "1.23.0"
  serving: {ingress: gateway-api}
runtimeComponents:
  version: "1.6.2"
