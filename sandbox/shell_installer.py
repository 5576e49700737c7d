"""Replays the steps of Run:ai's air-gapped shell installer, in its order, with skopeo instead of Docker or Podman.

The adoption tests take over its result, and the benchmarks compare sealift with it.
"""

import json
import os
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from sandbox import tools
from sandbox.cluster import Cluster
from sandbox.objects import KubernetesObject, is_condition_true
from sandbox.processes import wait_until
from sandbox.registry import Registry

SERVING_NAME = "knative-serving"  # Of the namespace and of the KnativeServing.
_OPERATOR_NAME = "knative-operator"  # Of the namespace, the Helm release and the Deployment.
_PULL_SECRET_NAME = "knative-registry-creds"
_STEP_TIMEOUT_SECONDS = 300
_FAST_POLL_SECONDS = 0.2
_ENABLED_FEATURES = (
    "kubernetes.podspec-affinity",
    "kubernetes.podspec-init-containers",
    "kubernetes.podspec-persistent-volume-claim",
    "kubernetes.podspec-persistent-volume-write",
    "kubernetes.podspec-schedulername",
    "kubernetes.podspec-securitycontext",
    "kubernetes.podspec-tolerations",
    "kubernetes.podspec-volumes-emptydir",
    "kubernetes.podspec-fieldref",
    "kubernetes.podspec-nodeselector",
    "multi-container",
    "kubernetes.containerspec-addcapabilities",
)
_IMAGE_NAMES_BY_OVERRIDE_KEY = {
    "queue-proxy": "queue",
    "net-kourier-controller/controller": "kourier",
    "kourier-gateway": "envoy",
    "cleanup": "cleanup",
    "migrate": "migrate",
}


def get_mirrored_name(source: str) -> str:
    """Return the repository that the installer pushes `source` to. It keeps only the last segment of the path."""
    repository = source.partition("@")[0].partition(":")[0]
    name = "operator-webhook" if repository.endswith("operator/cmd/webhook") else repository.rpartition("/")[2]
    return f"envoyproxy/{name}" if name == "envoy" else f"knative/{name}"


@dataclass
class ShellInstaller:
    """Installs Knative `version` into `cluster`. Call `push_images`, `install_operator` and `install_serving` in order.

    Attributes:
        work_directory: The home directory of skopeo and Helm.
        use_fixed_delays: Keep the installer's sleeps and poll intervals. Otherwise, skip the sleeps and poll quickly.
    """

    cluster: Cluster
    registry: Registry
    version: str
    chart_path: Path
    work_directory: Path
    use_fixed_delays: bool = False

    def push_images(self, sources_by_image: Mapping[str, str], registry_host: str) -> None:
        """Copy each upstream image from its source, in skopeo's syntax, to the registry at `registry_host`."""
        docker_config = self.registry.build_docker_config(push=True).replace(self.registry.host, registry_host)
        (self.work_directory / "config.json").write_text(docker_config)
        targets_by_source = {
            source: f"docker://{registry_host}/{get_mirrored_name(image)}:v{self.version}"
            for image, source in sources_by_image.items()
        }
        for target in targets_by_source.values():
            self._run_tool("skopeo", "inspect", "--raw", target, check=False)
        for source, target in targets_by_source.items():
            self._run_tool("skopeo", "--insecure-policy", "copy", "--src-tls-verify=false", source, target)

    def install_operator(self) -> None:
        """Install the Helm chart, patch its objects, and wait until its Deployments are available."""
        self._create_namespace_with_pull_secret(_OPERATOR_NAME)
        helm_options = [f"--namespace={_OPERATOR_NAME}"]
        for values_key, image_name in (("knative_operator", "operator"), ("operator_webhook", "operator-webhook")):
            helm_options.append(f"--set=knative_operator.{values_key}.image={self.registry.host}/knative/{image_name}")
            helm_options.append(f"--set=knative_operator.{values_key}.tag=v{self.version}")
        self._run_tool("helm", "upgrade", "--install", _OPERATOR_NAME, self.chart_path, *helm_options)
        self._set_pull_policy_always(_OPERATOR_NAME, {name: name for name in (_OPERATOR_NAME, "operator-webhook")})
        self._sleep_if_enabled(5)
        self._attach_pull_secret(_OPERATOR_NAME)
        self._delete_pods(_OPERATOR_NAME)
        timeout_option = f"--timeout={_STEP_TIMEOUT_SECONDS}s"
        for name in self._list_names("deployments", _OPERATOR_NAME):
            self.cluster.run_kubectl("rollout", "status", f"deployment/{name}", "-n", _OPERATOR_NAME, timeout_option)
        self._sleep_if_enabled(5)
        self.cluster.get_object("pods", namespace=_OPERATOR_NAME)  # The installer prints them.

    def install_serving(self) -> None:
        """Create the KnativeServing, patch the objects that the operator creates, and wait until it is ready."""
        self._create_namespace_with_pull_secret(SERVING_NAME)
        self.cluster.run_kubectl("apply", "-f", "-", stdin=json.dumps(self._build_serving_manifest()))
        self._sleep_if_enabled(10)
        self._poll_until(lambda: "controller" in self._list_names("serviceaccounts", SERVING_NAME), 5)
        self._attach_pull_secret(SERVING_NAME)
        containers_by_deployment = {}
        for name in self._list_names("deployments", SERVING_NAME):
            deployment = self.cluster.get_object("deployment", name, SERVING_NAME)
            containers_by_deployment[name] = deployment["spec"]["template"]["spec"]["containers"][0]["name"]
        self._set_pull_policy_always(SERVING_NAME, containers_by_deployment)
        self._delete_pods(SERVING_NAME)
        self._poll_until(self._is_serving_ready, 10)

    def _is_serving_ready(self) -> bool:
        return is_condition_true(self.cluster.get_object("knativeserving", SERVING_NAME, SERVING_NAME), "Ready")

    def _format_image(self, name: str) -> str:
        return f"{self.registry.host}/{get_mirrored_name(name)}:v{self.version}"

    def _build_serving_manifest(self) -> KubernetesObject:
        registry_settings = {
            "imagePullSecrets": [{"name": _PULL_SECRET_NAME}],
            "default": self._format_image("${NAME}"),
            "override": {key: self._format_image(name) for key, name in _IMAGE_NAMES_BY_OVERRIDE_KEY.items()},
        }
        config = {
            "config-deployment": {"queue-sidecar-image": self._format_image("queue")},
            "config-autoscaler": {"enable-scale-to-zero": "true"},
            "config-features": dict.fromkeys(_ENABLED_FEATURES, "enabled"),
            "domain": {"svc.cluster.local": ""},
            "network": {
                "domainTemplate": "{{.Name}}.{{.Namespace}}.{{.Domain}}",
                "ingress-class": "kourier.ingress.networking.knative.dev",
                "default-external-scheme": "http",
            },
        }
        return {
            "apiVersion": "operator.knative.dev/v1beta1",
            "kind": "KnativeServing",
            "metadata": {"name": SERVING_NAME, "namespace": SERVING_NAME},
            "spec": {
                "registry": registry_settings,
                "config": config,
                "high-availability": {"replicas": 2},
                "ingress": {"kourier": {"enabled": True}},
            },
        }

    def _create_namespace_with_pull_secret(self, namespace: str) -> None:
        # The installer checks whether each object exists. The checks are part of its run time.
        self.cluster.run_kubectl("get", "namespace", namespace, "--ignore-not-found")
        self.cluster.run_kubectl("create", "namespace", namespace)
        self.cluster.run_kubectl("get", "secret", _PULL_SECRET_NAME, "-n", namespace, "--ignore-not-found")
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": _PULL_SECRET_NAME, "namespace": namespace},
            "type": "kubernetes.io/dockerconfigjson",
            "stringData": {".dockerconfigjson": self.registry.build_docker_config()},
        }
        self.cluster.run_kubectl("apply", "-f", "-", stdin=json.dumps(secret))

    def _attach_pull_secret(self, namespace: str) -> None:
        for name in self._list_names("serviceaccounts", namespace):
            self._patch_object("serviceaccount", namespace, name, {"imagePullSecrets": [{"name": _PULL_SECRET_NAME}]})

    def _set_pull_policy_always(self, namespace: str, containers_by_deployment: Mapping[str, str]) -> None:
        for deployment_name, container_name in containers_by_deployment.items():
            pod_spec = {"containers": [{"name": container_name, "imagePullPolicy": "Always"}]}
            self._patch_object("deployment", namespace, deployment_name, {"spec": {"template": {"spec": pod_spec}}})

    def _delete_pods(self, namespace: str) -> None:
        self._sleep_if_enabled(3)
        self.cluster.run_kubectl("delete", "pods", "-n", namespace, "--all", "--force", "--grace-period=0")

    def _patch_object(self, kind: str, namespace: str, name: str, patch: KubernetesObject) -> None:
        self.cluster.run_kubectl("patch", kind, name, "-n", namespace, "-p", json.dumps(patch))

    def _list_names(self, kind: str, namespace: str) -> list[str]:
        return self.cluster.run_kubectl(
            "get", kind, "-n", namespace, "-o", "jsonpath={.items[*].metadata.name}"
        ).split()

    def _sleep_if_enabled(self, seconds: int) -> None:
        if self.use_fixed_delays:
            time.sleep(seconds)

    def _poll_until(self, check: Callable[[], bool], fixed_interval_seconds: int) -> None:
        interval_seconds = fixed_interval_seconds if self.use_fixed_delays else _FAST_POLL_SECONDS
        wait_until(check, "a step of the shell installer", _STEP_TIMEOUT_SECONDS, interval_seconds)

    def _run_tool(self, tool_name: str, *arguments: str | Path, check: bool = True) -> None:
        env = {
            "PATH": os.defpath,
            "HOME": str(self.work_directory),
            "DOCKER_CONFIG": str(self.work_directory),
            "KUBECONFIG": str(self.cluster.kubeconfig),
            "SSL_CERT_FILE": str(self.registry.ca_file),
        }
        result = subprocess.run([tools.get_tool_path(tool_name), *arguments], env=env, capture_output=True, text=True)
        if check and result.returncode:
            raise RuntimeError(f"{tool_name} failed: {result.stderr}")
