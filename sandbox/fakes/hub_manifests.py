"""Renders the manifests of a KnativeServing or KnativeEventing for the fake hub operator."""

import os
from pathlib import Path

import yaml

from sandbox.objects import KubernetesObject, get_namespace

_POD_OWNER_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "Job")


def render_manifests(resource: KubernetesObject) -> list[KubernetesObject]:
    """Return the objects for `resource` from `$KO_DATA_PATH`, in its namespace and with its settings."""
    product = resource["kind"].removeprefix("Knative").lower()
    manifests = []
    for manifest_file in _list_manifest_files(product, resource["spec"]):
        for manifest in yaml.load_all(manifest_file.read_text(), yaml.CSafeLoader):
            if not manifest or manifest["kind"] == "Namespace" or "cert-manager.io" in manifest["apiVersion"]:
                continue
            _replace_namespace(manifest, get_namespace(resource))
            _apply_spec(manifest, resource["spec"], product)
            manifests.append(manifest)
    return manifests


def _list_manifest_files(product: str, spec: KubernetesObject) -> list[Path]:
    """Return the files of `product` ("serving" or "eventing"), then those of the enabled ingresses or sources."""
    kodata_directory = Path(os.environ["KO_DATA_PATH"])
    minor_version = spec["version"].rpartition(".")[0]
    if product == "serving":
        extensions = spec.get("ingress", {})
        extension_directory = kodata_directory / "ingress" / minor_version
    else:
        extensions = spec.get("source", {})
        extension_directory = kodata_directory / "eventing-source" / minor_version
    directories = [kodata_directory / f"knative-{product}" / spec["version"]]
    directories += [extension_directory / name for name, settings in extensions.items() if settings.get("enabled")]
    return [*sorted(directory.iterdir()) for directory in directories]


def _replace_namespace(manifest: KubernetesObject, namespace: str) -> None:
    for reference in (manifest["metadata"], *manifest.get("subjects", [])):
        if "namespace" in reference:
            reference["namespace"] = namespace


def _apply_spec(manifest: KubernetesObject, spec: KubernetesObject, product: str) -> None:
    metadata = manifest["metadata"]
    generated_name_prefix = metadata.pop("generateName", None)
    name = generated_name_prefix or metadata["name"]
    if manifest["kind"] == "Job":
        job_name_prefix = generated_name_prefix or f"{name}-"
        metadata["name"] = f"{job_name_prefix}{product}-{spec['version']}"

    registry = spec.get("registry", {})
    if manifest["kind"] == "ConfigMap":
        config = spec.get("config", {})
        short_name = name[len("config-") :]
        manifest["data"] = (manifest.get("data") or {}) | config.get(name, config.get(short_name, {}))
    elif manifest["kind"] == "Image":
        manifest["spec"]["image"] = registry.get("override", {}).get(name, manifest["spec"]["image"])
    elif manifest["kind"] in _POD_OWNER_KINDS:
        pod_spec = manifest["spec"]["template"]["spec"]
        _apply_registry_settings(pod_spec, name, registry)
        if name == "controller" and (custom_certificates := spec.get("controller-custom-certs")):
            _mount_certificates(pod_spec, custom_certificates["name"])


def _apply_registry_settings(pod_spec: KubernetesObject, owner_name: str, registry: KubernetesObject) -> None:
    overrides = registry.get("override", {})
    pod_spec["imagePullSecrets"] = registry.get("imagePullSecrets", [])
    for container in pod_spec["containers"]:
        container["image"] = overrides.get(f"{owner_name}/{container['name']}", container["image"])
        container["env"] = container.get("env") or []
        for index, variable in enumerate(container["env"]):
            if variable["name"] in overrides:
                container["env"][index] = {"name": variable["name"], "value": overrides[variable["name"]]}


def _mount_certificates(pod_spec: KubernetesObject, config_map_name: str) -> None:
    container = pod_spec["containers"][0]
    pod_spec.setdefault("volumes", []).append({"name": "custom-certs", "configMap": {"name": config_map_name}})
    container.setdefault("volumeMounts", []).append({"name": "custom-certs", "mountPath": "/custom-certs"})
    container["env"].append({"name": "SSL_CERT_DIR", "value": "/custom-certs"})
