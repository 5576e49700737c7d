"""Computes the defaults and the child objects of a RuntimeComponent, as the Runtime Component Operator does."""

from sandbox.objects import (
    DEPLOYMENTS,
    INGRESSES,
    KNATIVE_SERVICES,
    SERVICES,
    STATEFUL_SETS,
    Kind,
    KubernetesObject,
    get_object_key,
    select_fields,
)

V1BETA2 = "rc.app.stacks/v1beta2"  # Served by the releases before 1.0.
V1 = "rc.app.stacks/v1"
_SERVICE_DEFAULTS = {"type": "ClusterIP", "port": 8080}


def compute_missing_defaults(resource: KubernetesObject) -> KubernetesObject:
    """Return the spec fields that the real operator writes back into `resource`, without those that it has."""
    spec = resource["spec"]
    metadata = resource["metadata"]
    application_name = metadata.get("labels", {}).get("app.kubernetes.io/part-of", metadata["name"])
    defaults: KubernetesObject = {"pullPolicy": "IfNotPresent", "applicationName": application_name, "resources": {}}
    missing_defaults = {key: value for key, value in defaults.items() if key not in spec}
    service_defaults = {key: value for key, value in _SERVICE_DEFAULTS.items() if key not in spec.get("service", {})}
    if service_defaults:
        missing_defaults["service"] = service_defaults
    return missing_defaults


class RuntimeComponent:
    """A RuntimeComponent whose spec has all defaults."""

    def __init__(self, resource: KubernetesObject) -> None:
        self.resource = resource
        self.spec: KubernetesObject = resource["spec"]
        self.namespace, self.name = get_object_key(resource)
        self.is_v1 = resource["apiVersion"] == V1
        self.is_knative = self.spec.get("createKnativeService", False)
        self._port_name = self.spec["service"].get("portName") or f"{self.spec['service']['port']}-tcp"
        self._selector = {"app.kubernetes.io/instance": self.name}
        self._labels = self._build_labels()
        self._annotations = dict(resource["metadata"].get("annotations", {}))
        self._annotations.pop("kubectl.kubernetes.io/last-applied-configuration", None)

    @property
    def workload_kind(self) -> Kind:
        """The kind of the child that runs the pods."""
        if self.is_knative:
            return KNATIVE_SERVICES
        return STATEFUL_SETS if "statefulSet" in self.spec else DEPLOYMENTS

    @property
    def desired_replicas(self) -> int:
        """The fixed number of replicas, or the minimum with autoscaling."""
        if "autoscaling" in self.spec:
            return int(self.spec["autoscaling"].get("minReplicas", 1))
        return int(self.spec.get("replicas", 1))

    @property
    def custom_service_account_name(self) -> str | None:
        """The ServiceAccount that the spec names, or None if the operator creates one."""
        name: str | None = self.spec.get("serviceAccountName")
        if "serviceAccount" in self.spec:
            name = self.spec["serviceAccount"].get("name")
        return name

    @property
    def service_account_name(self) -> str:
        """The ServiceAccount of the pods."""
        return self.custom_service_account_name or self.name

    @property
    def managed_certificate_name(self) -> str | None:
        """The name of the Certificate and its Secret, or None if the component needs none from cert-manager."""
        has_certificate = self.is_knative or "certificateSecretRef" in self.spec["service"]
        is_managed = self.is_v1 and self.spec.get("manageTLS", True) and not has_certificate
        return f"{self.name}-svc-tls-cm" if is_managed else None

    @property
    def pull_secret_names(self) -> list[str]:
        """The names in the comma-separated `pullSecret`."""
        return [name.strip() for name in self.spec.get("pullSecret", "").split(",") if name]

    def build_children(self, default_domain: str) -> list[tuple[Kind, KubernetesObject]]:
        """Return the manifests of all children except for the ServiceAccount."""
        if self.is_knative:
            return [(KNATIVE_SERVICES, self._build_knative_service())]
        children = [(SERVICES, self._build_service()), (self.workload_kind, self._build_workload())]
        if self.spec.get("expose"):
            children.append((INGRESSES, self._build_ingress(default_domain)))
        return children

    def build_child(self, **fields: object) -> KubernetesObject:
        """Return a manifest that has `fields` and the metadata of an object that this component owns."""
        owner_reference = {
            **select_fields(self.resource, "apiVersion", "kind"),
            **select_fields(self.resource["metadata"], "name", "uid"),
            "controller": True,
            "blockOwnerDeletion": True,
        }
        metadata = {
            "name": self.name,
            "namespace": self.namespace,
            "labels": dict(self._labels),
            "annotations": self._annotations,
            "ownerReferences": [owner_reference],
        }
        return {"metadata": metadata, **fields}

    def _build_labels(self) -> dict[str, str]:
        labels = {
            "app.kubernetes.io/name": self.name,
            "app.kubernetes.io/managed-by": "runtime-component-operator",
            "app.kubernetes.io/component": "backend",
            "app.kubernetes.io/part-of": self.spec["applicationName"],
        }
        if "applicationVersion" in self.spec:
            labels["app.kubernetes.io/version"] = self.spec["applicationVersion"]
        return {**labels, **self.resource["metadata"].get("labels", {}), **self._selector}

    def _build_service(self) -> KubernetesObject:
        service = self.spec["service"]
        main_port = {"name": self._port_name, **select_fields(service, "port", "targetPort", "nodePort")}
        extra_ports = [{"name": f"{port['port']}-tcp", **port} for port in service.get("ports", [])]
        ports = [main_port, *extra_ports]
        return self.build_child(spec={"type": service["type"], "selector": self._selector, "ports": ports})

    def _build_container(self) -> KubernetesObject:
        service = self.spec["service"]
        port = {"containerPort": service.get("targetPort", service["port"])}
        if "portName" in service:
            port["name"] = service["portName"]
        probes = {f"{probe_type}Probe": probe for probe_type, probe in self.spec.get("probes", {}).items() if probe}
        return {
            **select_fields(self.spec, "env", "envFrom", "volumeMounts"),
            "image": self.spec["applicationImage"],
            "imagePullPolicy": self.spec["pullPolicy"],
            "ports": [port],
            **probes,
        }

    def _build_pod_template(self, containers: list[KubernetesObject]) -> KubernetesObject:
        pod_spec = {
            **select_fields(self.spec, "volumes"),
            "serviceAccountName": self.service_account_name,
            "containers": containers,
        }
        return {"metadata": {"labels": self._labels, "annotations": self._annotations}, "spec": pod_spec}

    def _build_knative_service(self) -> KubernetesObject:
        # Like the real operator, this omits the resources, the affinity and all other containers.
        service = self.build_child(spec={"template": self._build_pod_template([self._build_container()])})
        if not self.spec.get("expose"):
            label_group = "networking" if self.is_v1 else "serving"
            service["metadata"]["labels"][f"{label_group}.knative.dev/visibility"] = "cluster-local"
        if self.is_v1:
            service["metadata"]["annotations"] = {
                key: value for key, value in self._annotations.items() if not key.startswith("autoscaling.knative.dev/")
            }
        return service

    def _build_workload(self) -> KubernetesObject:
        is_stateful = self.workload_kind == STATEFUL_SETS
        workload_settings = self.spec.get("statefulSet" if is_stateful else "deployment", {})
        container = {"name": "app", "resources": self.spec["resources"], **self._build_container()}
        template = self._build_pod_template([container, *self.spec.get("sidecarContainers", [])])
        template["metadata"]["annotations"] = self._annotations | workload_settings.get("annotations", {})
        pod_spec = template["spec"]
        pod_spec |= select_fields(self.spec, "initContainers", "tolerations")
        affinity = self.spec.get("affinity", {})
        pod_spec["affinity"] = select_fields(affinity, "nodeAffinity", "podAffinity", "podAntiAffinity")
        if certificate_secret_name := self.managed_certificate_name or self.spec["service"].get("certificateSecretRef"):
            certificate_volume = {"name": "svc-certificate", "secret": {"secretName": certificate_secret_name}}
            pod_spec["volumes"] = [*self.spec.get("volumes", []), certificate_volume]

        workload_spec: KubernetesObject = {
            "replicas": self.desired_replicas,
            "selector": {"matchLabels": self._selector},
            "template": template,
        }
        strategy_field = "updateStrategy" if is_stateful else "strategy"
        workload_spec[strategy_field] = workload_settings.get("updateStrategy", {})
        if is_stateful:
            workload_spec["serviceName"] = f"{self.name}-headless"
            if storage := workload_settings.get("storage"):
                claim_template = storage.get("volumeClaimTemplate") or _build_claim_template(storage)
                workload_spec["volumeClaimTemplates"] = [claim_template]
        return self.build_child(spec=workload_spec)

    def _build_ingress(self, default_domain: str) -> KubernetesObject:
        route = self.spec.get("route", {})
        default_path_type = "ImplementationSpecific" if self.is_v1 else ""
        path = {
            **select_fields(route, "path"),
            "pathType": route.get("pathType", default_path_type),
            "backend": {"service": {"name": self.name, "port": {"name": self._port_name}}},
        }
        default_host = f"{self.name}-{self.namespace}.{default_domain}" if default_domain else ""
        host = route.get("host") or default_host
        secret_name = route.get("certificateSecretRef")
        tls = [{"hosts": [host], "secretName": secret_name}] if host and secret_name else []
        return self.build_child(spec={"rules": [{"host": host, "http": {"paths": [path]}}], "tls": tls})


def _build_claim_template(storage: KubernetesObject) -> KubernetesObject:
    claim_spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": storage.get("size")}}}
    if "className" in storage:
        claim_spec["storageClassName"] = storage["className"]
    return {"metadata": {"name": "pvc"}, "spec": claim_spec}
