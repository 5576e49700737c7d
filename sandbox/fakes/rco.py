"""A fake of the Runtime Component Operator: the minimum that turns its resources into pods and reports their status."""

from http import HTTPStatus
from typing import ClassVar

from sandbox.api_client import ApiError
from sandbox.fakes.cache import ClusterCache
from sandbox.fakes.cert_manager import CERTIFICATES, ISSUERS
from sandbox.fakes.controller import FakeController
from sandbox.fakes.pod_inputs import resolve_environment
from sandbox.fakes.runtime_component import V1, V1BETA2, RuntimeComponent, compute_missing_defaults
from sandbox.objects import (
    CONFIG_MAPS,
    CRDS,
    DEPLOYMENTS,
    KNATIVE_SERVICES,
    PODS,
    SECRETS,
    SERVICE_ACCOUNTS,
    SERVICES,
    STATEFUL_SETS,
    Kind,
    KubernetesObject,
    build_condition,
    get_namespace,
    get_object_key,
    is_condition_true,
    is_terminating,
    select_fields,
)

_WORKLOAD_KINDS = (DEPLOYMENTS, STATEFUL_SETS, KNATIVE_SERVICES)


class _FakeRcoController(FakeController):
    """Acts while an operator pod without a real program runs, if its ServiceAccount can read the watched namespaces."""

    dependency_kinds: ClassVar[tuple[Kind, ...]] = (PODS,)

    def __init__(self, cache: ClusterCache) -> None:
        super().__init__(cache)
        self._authorized_pod_uids: set[str] = set()
        self._operator_namespace = ""
        self._api_version = ""
        self._watch_namespace = ""  # Empty for all namespaces.

    def prepare_iteration(self) -> bool:
        operator_pods = self.cache.list_ready_pods("applicationstacks/operator:", "runtime-component-operator:")
        if not operator_pods:
            return False
        pod = operator_pods[-1]
        uid = pod["metadata"]["uid"]
        if uid in self.cache.process_pod_uids:
            return False
        self._operator_namespace = get_namespace(pod)
        self._api_version = V1BETA2 if ":0." in self.cache.upstream_image_names[uid] else V1
        environment = resolve_environment(self.cache, pod, pod["spec"]["containers"][0])
        self._watch_namespace = environment.get("WATCH_NAMESPACE", "")
        if uid not in self._authorized_pod_uids:
            self._require_list_permission(pod["spec"]["serviceAccountName"])
            self._authorized_pod_uids.add(uid)
        return True

    def _require_list_permission(self, service_account_name: str) -> None:
        username = f"system:serviceaccount:{self._operator_namespace}:{service_account_name}"
        attributes = {
            "verb": "list",
            "group": "rc.app.stacks",
            "resource": "runtimecomponents",
            "namespace": self._watch_namespace,
        }
        request_body = {"spec": {"user": username, "resourceAttributes": attributes}}
        review = self.cache.client.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", request_body)
        if not review["status"]["allowed"]:
            scope = self._watch_namespace or "all namespaces"
            raise ApiError(HTTPStatus.FORBIDDEN, f"{username} may not list runtimecomponents in {scope}")

    def _should_reconcile(self, kind: Kind, resource: KubernetesObject) -> bool:
        is_watched = self._watch_namespace in ("", get_namespace(resource))
        return kind.api_version == self._api_version and is_watched and not is_terminating(resource)


class FakeComponentController(_FakeRcoController):
    """Creates the children of each RuntimeComponent, and reports its conditions."""

    kinds = tuple(Kind(api_version, "RuntimeComponent", "runtimecomponents") for api_version in (V1BETA2, V1))
    dependency_kinds = (PODS, SECRETS, CONFIG_MAPS, CRDS, SERVICE_ACCOUNTS, *_WORKLOAD_KINDS)

    def __init__(self, cache: ClusterCache) -> None:
        super().__init__(cache)
        self._applied_inputs: dict[str, object] = {}  # By component UID.

    def reconcile(self, kind: Kind, resource: KubernetesObject) -> None:
        if not self._should_reconcile(kind, resource):
            return
        if defaults := compute_missing_defaults(resource):
            precondition = select_fields(resource["metadata"], "resourceVersion")
            resource.update(self.cache.patch_object(kind, resource, {"metadata": precondition, "spec": defaults}))
        component = RuntimeComponent(resource)
        error_message = self._prepare_prerequisites(component) or self._apply_children(component)
        self.cache.set_status(kind, resource, self._build_status(component, error_message))

    def _build_status(self, component: RuntimeComponent, error_message: str) -> KubernetesObject:
        resource = component.resource
        conditions = [build_condition(resource, "Reconciled", not error_message, "ReconcileError", error_message)]
        status = {"conditions": conditions, "imageReference": component.spec["applicationImage"]}
        if not component.is_v1:
            return status
        is_workload_ready = self._is_workload_ready(component)
        is_ready = is_workload_ready and not error_message
        not_ready_message = error_message or "Resources are not ready."
        conditions += [
            build_condition(
                resource, "ResourcesReady", is_workload_ready, "MinimumReplicasUnavailable", "Replicas are not ready."
            ),
            build_condition(resource, "Ready", is_ready, "ApplicationNotReady", not_ready_message),
        ]
        if not error_message:
            status["observedGeneration"] = resource["metadata"]["generation"]
        return status

    def _is_workload_ready(self, component: RuntimeComponent) -> bool:
        # Like the real operator, this does not check that the workload has observed its latest generation.
        workload = self._get_child(component, component.workload_kind) or {}
        if component.is_knative:
            return is_condition_true(workload, "Ready")
        workload_status = workload.get("status", {})
        count_fields = ("replicas", "readyReplicas", "updatedReplicas")
        return all(workload_status.get(field, 0) == component.desired_replicas for field in count_fields)

    def _get_child(self, component: RuntimeComponent, kind: Kind) -> KubernetesObject | None:
        return self.cache.get_object(kind, component.namespace, component.name)

    def _prepare_prerequisites(self, component: RuntimeComponent) -> str:
        """Create the ServiceAccount if needed. Return why the children cannot be applied, or "" if they can."""
        name = component.service_account_name
        if component.custom_service_account_name:
            service_account = self.cache.get_object(SERVICE_ACCOUNTS, component.namespace, name)
        else:
            service_account = self._ensure_service_account(component)
        if not service_account:
            return f'ServiceAccount "{name}" not found'
        secret_references = service_account.get("imagePullSecrets") or []
        if not component.is_v1:
            secret_references = secret_references[:1]
        for reference in secret_references:
            if not self.cache.get_object(SECRETS, component.namespace, reference["name"]):
                return f'Service account {name} isn\'t ready. Reason: Secret "{reference["name"]}" not found'
        return self._request_certificate(component)

    def _request_certificate(self, component: RuntimeComponent) -> str:
        """Return why the component's managed certificate is not issued, or "". The real operator also creates a CA."""
        name = component.managed_certificate_name
        if not name or self.cache.get_object(SECRETS, component.namespace, name):
            return ""
        if not self.cache.get_object(CRDS, "", CERTIFICATES.crd_name or ""):
            return "manageTLS is on, and there is neither cert-manager nor service.certificateSecretRef"
        issuer_metadata = {"name": "rco-self-signed", "namespace": component.namespace}
        self.cache.apply_object(ISSUERS, {"metadata": issuer_metadata, "spec": {"selfSigned": {}}})
        dns_names = [f"{component.name}.{component.namespace}.svc"]
        spec = {"secretName": name, "dnsNames": dns_names, "issuerRef": {"name": issuer_metadata["name"]}}
        certificate = component.build_child(spec=spec)
        certificate["metadata"]["name"] = name
        self.cache.apply_object(CERTIFICATES, certificate)
        return f'Secret "{name}" not found'

    def _ensure_service_account(self, component: RuntimeComponent) -> KubernetesObject:
        """Create the component's ServiceAccount, or add `pullSecret` to the existing one, and return it."""
        required_references = [{"name": name} for name in component.pull_secret_names]
        service_account = self._get_child(component, SERVICE_ACCOUNTS)
        if not service_account:
            manifest = component.build_child(imagePullSecrets=required_references)
            return self.cache.client.request("POST", SERVICE_ACCOUNTS.build_path(component.namespace), manifest)
        existing_references = service_account.get("imagePullSecrets", [])
        if component.is_v1:
            new_references = [reference for reference in required_references if reference not in existing_references]
            references = existing_references + new_references
        else:  # Releases before 1.0 overwrite the first entry.
            references = required_references + existing_references[len(required_references) :]
        if references == existing_references:
            return service_account
        return self.cache.patch_object(SERVICE_ACCOUNTS, service_account, {"imagePullSecrets": references})

    def _apply_children(self, component: RuntimeComponent) -> str:
        """Apply the children if their inputs changed or the workload is missing. Return an error message, or ""."""
        metadata = component.resource["metadata"]
        config_map = self.cache.get_object(CONFIG_MAPS, self._operator_namespace, "runtime-component-operator") or {}
        default_domain = config_map.get("data", {}).get("defaultHostname", "")
        inputs = (metadata["generation"], metadata.get("labels"), metadata.get("annotations"), default_domain)
        if self._applied_inputs.get(metadata["uid"]) == inputs and self._get_child(component, component.workload_kind):
            return ""
        try:
            self._delete_obsolete_workloads(component)
            for kind, manifest in component.build_children(default_domain):
                # The real operator keeps the claim templates of an existing StatefulSet.
                live_child = self._get_child(component, kind) or {}
                manifest["spec"] |= select_fields(live_child.get("spec", {}), "volumeClaimTemplates")
                self.cache.apply_object(kind, manifest)
        except ApiError as error:
            self.requeue_after(1)
            return str(error)
        self._applied_inputs[metadata["uid"]] = inputs
        return ""

    def _delete_obsolete_workloads(self, component: RuntimeComponent) -> None:
        for kind in _WORKLOAD_KINDS:
            if kind != component.workload_kind and self._get_child(component, kind):
                self.cache.delete_object(kind, *get_object_key(component.resource))
                self.cache.delete_object(SERVICES, *get_object_key(component.resource))


class FakeOperationController(_FakeRcoController):
    """Completes each RuntimeOperation without running it. Only a command that ends in `false` or `exit 1` fails."""

    kinds = tuple(Kind(api_version, "RuntimeOperation", "runtimeoperations") for api_version in (V1BETA2, V1))

    def reconcile(self, kind: Kind, operation: KubernetesObject) -> None:
        if not self._should_reconcile(kind, operation) or is_condition_true(operation, "Started"):
            return
        if error_message := self._check_target_container(operation):
            conditions = [build_condition(operation, "Started", False, "Error", error_message)]
        else:
            has_succeeded = not " ".join(operation["spec"]["command"]).endswith(("false", "exit 1"))
            conditions = [
                build_condition(operation, "Started", True),
                build_condition(operation, "Completed", has_succeeded, "Error", "command terminated with exit code 1"),
            ]
        self.cache.set_status(kind, operation, {"conditions": conditions})

    def _check_target_container(self, operation: KubernetesObject) -> str:
        """Return why the command cannot start, or "" if its container runs."""
        pod_name = operation["spec"]["podName"]
        container_name = operation["spec"].get("containerName", "app")
        pod = self.cache.get_object(PODS, get_namespace(operation), pod_name)
        if not pod or pod["status"]["phase"] != "Running":
            return f"Failed to find pod '{pod_name}'"
        if all(container["name"] != container_name for container in pod["spec"]["containers"]):
            return f"Failed to find container '{container_name}'"
        return ""
