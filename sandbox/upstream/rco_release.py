"""A fake release of the Runtime Component Operator, for machines without the real files. Its CRDs accept any field."""

import yaml

from sandbox.objects import KubernetesObject

_OPERATOR_NAME = "rco-controller-manager"
_RBAC_GROUP = "rbac.authorization.k8s.io"
_OPERATOR_NAMESPACE_PLACEHOLDER = "RUNTIME_COMPONENT_OPERATOR_NAMESPACE"
_WATCH_NAMESPACE_PLACEHOLDER = "RUNTIME_COMPONENT_WATCH_NAMESPACE"


def build_rco_release_files(version: str) -> dict[str, str]:
    """Return the manifests of the release `version`, as YAML, by their upstream file name."""
    if version.startswith("0."):
        api_version = "v1beta2"
        image = f"applicationstacks/operator:{version}"
    else:
        api_version = "v1"
        image = f"icr.io/appcafe/runtime-component-operator:{version}"
    service_account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": _OPERATOR_NAME}}
    manifests_by_file = {
        "crd": [_build_crd(kind, api_version) for kind in ("RuntimeComponent", "RuntimeOperation")],
        "operator": [service_account, *_build_role_and_binding("Role", "rco-manager-role"), _build_deployment(image)],
        "rbac-watch-all": _build_role_and_binding(
            "ClusterRole", "rco-cluster-manager-role", subject_namespace=_OPERATOR_NAMESPACE_PLACEHOLDER
        ),
        "rbac-watch-another": _build_role_and_binding(
            "Role",
            "rco-watched-manager-role",
            namespace=_WATCH_NAMESPACE_PLACEHOLDER,
            subject_namespace=_OPERATOR_NAMESPACE_PLACEHOLDER,
        ),
    }
    return {
        f"runtime-component-{name}.yaml": yaml.safe_dump_all(manifests) for name, manifests in manifests_by_file.items()
    }


def _build_crd(kind: str, api_version: str) -> KubernetesObject:
    properties = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
        "spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
        "status": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    }
    served_version = {
        "name": api_version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.rc.app.stacks"},
        "spec": {
            "group": "rc.app.stacks",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s", "singular": kind.lower()},
            "versions": [served_version],
        },
    }


def _build_role_and_binding(
    role_kind: str, role_name: str, *, namespace: str = "", subject_namespace: str = ""
) -> list[KubernetesObject]:
    common_metadata = {"namespace": namespace} if namespace else {}
    subject = {"kind": "ServiceAccount", "name": _OPERATOR_NAME}
    if subject_namespace:
        subject["namespace"] = subject_namespace
    role = {
        "apiVersion": f"{_RBAC_GROUP}/v1",
        "kind": role_kind,
        "metadata": {"name": role_name, **common_metadata},
        "rules": [{"apiGroups": ["rc.app.stacks"], "resources": ["*"], "verbs": ["*"]}],
    }
    binding = {
        "apiVersion": f"{_RBAC_GROUP}/v1",
        "kind": f"{role_kind}Binding",
        "metadata": {"name": f"{role_name}binding", **common_metadata},
        "roleRef": {"apiGroup": _RBAC_GROUP, "kind": role_kind, "name": role_name},
        "subjects": [subject],
    }
    return [role, binding]


def _build_deployment(image: str) -> KubernetesObject:
    # Each use is a copy, because PyYAML writes a shared object as an alias.
    labels = {"app.kubernetes.io/name": "runtime-component-operator"}
    env = [
        {"name": "OPERATOR_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}},
        {"name": "WATCH_NAMESPACE", "value": _WATCH_NAMESPACE_PLACEHOLDER},
    ]
    pod_spec = {"serviceAccountName": _OPERATOR_NAME, "containers": [{"name": "manager", "image": image, "env": env}]}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": _OPERATOR_NAME, "labels": dict(labels)},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": dict(labels)},
            "template": {"metadata": {"labels": dict(labels)}, "spec": pod_spec},
        },
    }
