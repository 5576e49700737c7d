"""Fakes of Envoy Gateway's controller in the mode `GatewayNamespace`, and of the chart's `certgen` Job."""

import yaml

from sandbox.certificates import issue_certificate
from sandbox.fakes.cert_manager import build_tls_data
from sandbox.fakes.controller import FakeController
from sandbox.objects import (
    CONFIG_MAPS,
    DEPLOYMENTS,
    PODS,
    SECRETS,
    SERVICE_ACCOUNTS,
    SERVICES,
    Kind,
    KubernetesObject,
    build_condition,
    get_namespace,
    get_object_key,
    is_condition_true,
    select_fields,
)

_GATEWAY_CLASSES = Kind("gateway.networking.k8s.io/v1", "GatewayClass", "gatewayclasses")
_GATEWAYS = Kind("gateway.networking.k8s.io/v1", "Gateway", "gateways")
_ENVOY_PROXIES = Kind("gateway.envoyproxy.io/v1alpha1", "EnvoyProxy", "envoyproxies")
_CONTROLLER_NAME = "gateway.envoyproxy.io/gatewayclass-controller"
_DEFAULT_PROXY_IMAGE = "docker.io/envoyproxy/envoy:distroless-v1.37.1"  # Compiled into release 1.7.1.


class FakeEnvoyCertgen(FakeController):
    """Creates the Secret that the controller's pod mounts, once a `certgen` pod has run."""

    kinds = (PODS,)

    def reconcile(self, kind: Kind, pod: KubernetesObject) -> None:
        is_certgen = pod["spec"]["containers"][0].get("command") == ["envoy-gateway", "certgen"]
        namespace = get_namespace(pod)
        has_run = is_certgen and pod["status"]["phase"] == "Succeeded"
        if has_run and not self.cache.get_object(SECRETS, namespace, "envoy-gateway"):
            data = build_tls_data(issue_certificate(self.cache.cluster_directory / "envoy-gateway"))
            metadata = {"name": "envoy-gateway", "namespace": namespace}
            self.cache.apply_object(SECRETS, {"metadata": metadata, "data": data})


class FakeEnvoyGateway(FakeController):
    """Accepts its GatewayClasses, and runs a proxy for each of their Gateways, as the class's EnvoyProxy describes."""

    kinds = (_GATEWAY_CLASSES, _GATEWAYS)
    dependency_kinds = (PODS, CONFIG_MAPS, DEPLOYMENTS, _ENVOY_PROXIES)

    def prepare_iteration(self) -> bool:
        for pod in self.cache.list_ready_pods("envoyproxy/gateway:"):
            if config_map := self.cache.get_object(CONFIG_MAPS, get_namespace(pod), "envoy-gateway-config"):
                config = yaml.safe_load(config_map["data"]["envoy-gateway.yaml"])
                self._shutdown_manager_image = config["provider"]["kubernetes"]["shutdownManager"]["image"]
                return True
        return False

    def reconcile(self, kind: Kind, resource: KubernetesObject) -> None:
        class_name = resource["spec"].get("gatewayClassName", resource["metadata"]["name"])
        gateway_class = self.cache.get_object(_GATEWAY_CLASSES, "", class_name)
        if not gateway_class or gateway_class["spec"]["controllerName"] != _CONTROLLER_NAME:
            return
        reference = gateway_class["spec"].get("parametersRef")
        proxy = self.cache.get_object(_ENVOY_PROXIES, reference["namespace"], reference["name"]) if reference else {}
        values = {"Accepted": proxy is not None}
        if kind == _GATEWAYS and proxy is not None:
            settings = proxy.get("spec", {}).get("provider", {}).get("kubernetes", {})
            values["Programmed"] = is_condition_true(self._apply_proxy(resource, settings), "Available")
        conditions = [
            build_condition(resource, condition_type, value)
            | {
                "reason": condition_type if value else "Pending",
                "message": "",
                "observedGeneration": resource["metadata"]["generation"],
            }
            for condition_type, value in values.items()
        ]
        self.cache.set_status(kind, resource, {"conditions": conditions})

    def _apply_proxy(self, gateway: KubernetesObject, settings: KubernetesObject) -> KubernetesObject:
        """Apply the proxy's ServiceAccount, Service and Deployment, and return the live Deployment."""
        namespace, name = get_object_key(gateway)
        labels = {"gateway.envoyproxy.io/owning-gateway-name": name}
        owner = select_fields(gateway, "apiVersion", "kind") | select_fields(gateway["metadata"], "name", "uid")
        metadata = {"name": name, "namespace": namespace, "labels": labels, "ownerReferences": [owner]}
        self.cache.apply_object(SERVICE_ACCOUNTS, {"metadata": metadata})

        service_settings = settings.get("envoyService", {})
        ports = [select_fields(listener, "name", "port") for listener in gateway["spec"]["listeners"]]
        service_spec = {"type": service_settings.get("type", "LoadBalancer"), "selector": labels, "ports": ports}
        service_metadata = metadata | select_fields(service_settings, "name")
        self.cache.apply_object(SERVICES, {"metadata": service_metadata, "spec": service_spec})

        deployment_settings = settings.get("envoyDeployment", {})
        containers = [
            {"name": "envoy", "image": deployment_settings.get("container", {}).get("image", _DEFAULT_PROXY_IMAGE)},
            {"name": "shutdown-manager", "image": self._shutdown_manager_image},
        ]
        pod_spec = {"serviceAccountName": name, "containers": containers}
        pod_spec |= select_fields(deployment_settings.get("pod", {}), "imagePullSecrets")
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod_spec}}
        return self.cache.apply_object(DEPLOYMENTS, {"metadata": metadata, "spec": spec})
