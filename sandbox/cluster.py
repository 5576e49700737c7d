"""A real Kubernetes control plane on loopback, with a fake node and fakes of the unavailable controllers."""

import json
import math
import os
import secrets
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

from urllib3.exceptions import HTTPError

from sandbox import REPOSITORY_ROOT, tools
from sandbox.api_client import ApiClient, ApiError, build_kubeconfig
from sandbox.audit_log import AUDIT_POLICY, AUDITED_USER, WriteRequest, parse_write_requests
from sandbox.certificates import issue_certificate
from sandbox.objects import NAMESPACES, SERVICE_ACCOUNTS, KubernetesObject
from sandbox.ports import is_listening, reserve_free_port
from sandbox.processes import BackgroundProcess
from sandbox.registry import Registry
from sandbox.settings import (
    NO_CA,
    PLAIN_HTTP,
    PULL_LOG_NAME,
    REJECTED_WEBHOOK_LOG_NAME,
    RELOAD_MARKER_NAME,
    ClusterSettings,
)

# The images that run as real processes, by the suffix of their upstream repository name.
_TOOLS_BY_REPOSITORY = {
    "knative.dev/operator/cmd/operator": "operator",
    "knative.dev/serving/cmd/controller": "controller",
    "knative.dev/serving/cmd/webhook": "webhook",
}
CLUSTER_TOOLS = ("etcd", "kube-apiserver", "kubectl", *_TOOLS_BY_REPOSITORY.values())
_KUBERNETES_CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,job,namespace,"
    "persistentvolume-binder,pv-protection,pvc-protection,replicaset,root-ca-cert-publisher,serviceaccount,"
    "serviceaccount-token,statefulset,ttl-after-finished"
)
# The last of the default RBAC objects that the API server creates at startup.
_LAST_DEFAULT_ROLE_BINDING_PATH = (
    "/apis/rbac.authorization.k8s.io/v1/namespaces/kube-public/rolebindings/system:controller:bootstrap-signer"
)
_AUDIT_LOG_NAME = "audit.log"


class PullAttempt(NamedTuple):
    """One attempt of the node to pull an image."""

    pod: str  # As namespace/name.
    image: str
    outcome: str  # "pulled", or the error message.


class Cluster:
    """A cluster whose files are in `directory`. The output of each process is in `directory/logs`.

    Args:
        directory: Created if it does not exist.
        context: The name of the context in `kubeconfig`.
        api_server_only: Start only etcd and the API server.
        architecture: The CPU architecture that the node reports and pulls images for.
        api_server_flags: Additional flags of the API server.
        extra_controllers: Additional fake controllers, each as `module:Class`.
    """

    def __init__(
        self,
        directory: Path,
        context: str = "sandbox",
        *,
        api_server_only: bool = False,
        architecture: str = "amd64",
        api_server_flags: Sequence[str] = ("--feature-gates=ImageVolume=true",),
        extra_controllers: Sequence[str] = (),
    ) -> None:
        (directory / "logs").mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.context = context
        self._is_api_server_only = api_server_only
        self._extra_api_server_flags = api_server_flags
        self._api_server_port = reserve_free_port()
        self._etcd_client_port = reserve_free_port()
        self._etcd_peer_port = reserve_free_port()
        self.server = f"https://127.0.0.1:{self._api_server_port}"

        authority = issue_certificate(directory / "ca")
        self.ca_file = authority.certificate_file
        self._server_identity = issue_certificate(directory / "server", authority)

        # The cluster's own components have a separate user, so that the audit log omits their writes.
        self.token = secrets.token_hex(16)
        system_token = secrets.token_hex(16)
        self._token_file = self._write_private_file(
            "tokens.csv", f"{self.token},{AUDITED_USER},1,system:masters\n{system_token},system,2,system:masters\n"
        )
        self.kubeconfig = self._write_kubeconfig("kubeconfig", self.token)
        self._system_kubeconfig = self._write_kubeconfig("system.kubeconfig", system_token)

        self._settings = ClusterSettings(
            server=self.server, token=system_token, architecture=architecture, extra_controllers=list(extra_controllers)
        )
        self._exit_stack = ExitStack()
        self._fake_controller_process: BackgroundProcess | None = None
        if not self._is_api_server_only:
            self._configure_image_commands()

    def run_kubectl(self, *arguments: str | Path, stdin: str | None = None) -> str:
        """Run kubectl as the kubeconfig's user, and return its output. Raise `RuntimeError` if it fails."""
        command = [
            tools.get_tool_path("kubectl"),
            f"--kubeconfig={self.kubeconfig}",
            f"--cache-dir={self.directory}/cache",
            *arguments,
        ]
        env = {"HOME": str(self.directory)}
        result = subprocess.run(command, input=stdin or "", capture_output=True, text=True, env=env)
        if result.returncode:
            raise RuntimeError(f"kubectl {arguments[0]} failed: {result.stderr}")
        return result.stdout

    def get_object(self, kind: str, name: str | None = None, namespace: str | None = None) -> KubernetesObject:
        """Return one object. Without `name`, return a List of the objects in `namespace`, or in all namespaces."""
        arguments = ["get", kind]
        if name:
            arguments.append(name)
        if namespace:
            arguments.append(f"--namespace={namespace}")
        elif not name:
            arguments.append("--all-namespaces")
        live_object: KubernetesObject = json.loads(self.run_kubectl(*arguments, "--output=json"))
        return live_object

    def get_audit_position(self) -> int:
        """Return the current end of the audit log, for `list_writes`."""
        return len(self._read_complete_lines(_AUDIT_LOG_NAME))

    def list_writes(self, audit_position: int = 0) -> list[WriteRequest]:
        """Return the writes that the kubeconfig's user attempted after `audit_position`, oldest first."""
        return parse_write_requests(self._read_complete_lines(_AUDIT_LOG_NAME)[audit_position:])

    def list_pulls(self) -> list[PullAttempt]:
        """Return every attempt of the node to pull an image, oldest first."""
        return [PullAttempt(*json.loads(line)) for line in self._read_complete_lines(PULL_LOG_NAME)]

    def trust_registry(self, registry: Registry, install_ca: bool = True) -> None:
        """Make `registry` reachable from the node, which reaches no other. If `install_ca` is false, omit its CA."""
        if not registry.tls:
            ca_file = PLAIN_HTTP
        elif install_ca:
            ca_file = str(registry.ca_file)
        else:
            ca_file = NO_CA
        self._settings.registry_ca_files[registry.host] = ca_file
        self._publish_settings()

    def override_program(self, repository_suffix: str, *command: str | Path) -> None:
        """Run `command` for images whose upstream repository ends in `repository_suffix`. If empty, run nothing."""
        other_commands = dict(self._settings.image_commands)
        other_commands.pop(repository_suffix, None)
        # The node uses the first suffix that matches.
        self._settings.image_commands = {repository_suffix: [str(argument) for argument in command]} | other_commands
        self._publish_settings()

    def crash_images(self, *name_substrings: str) -> None:
        """Make containers crash if their image name contains one of `name_substrings`. Replaces the previous call."""
        self._settings.crashing_images = list(name_substrings)
        self._publish_settings()

    def block_webhooks(self, duration_seconds: float = math.inf) -> None:
        """Reject the API server's webhook calls for `duration_seconds` from the first call. 0 restores the route."""
        self._settings.webhook_outage = (secrets.token_hex(4), duration_seconds)
        self._publish_settings()

    def count_rejected_webhook_calls(self) -> int:
        """Return the number of webhook calls that `block_webhooks` has rejected."""
        return len(self._read_complete_lines(REJECTED_WEBHOOK_LOG_NAME))

    def start(self) -> None:
        """Start the cluster and wait until it is ready. After `stop`, it restarts with its objects and its address."""
        with self._exit_stack:
            # Not in `directory`, because the path of a Unix socket is limited to 107 bytes.
            socket_directory = Path(tempfile.mkdtemp(prefix="sealift-"))
            self._exit_stack.callback(shutil.rmtree, socket_directory)
            self._settings.egress_socket = str(socket_directory / "egress")
            client = ApiClient(self.server, self.ca_file, self._settings.token)
            self._exit_stack.callback(client.close)
            etcd_url = self._start_etcd()
            self._start_api_server(etcd_url, client)
            if not self._is_api_server_only:
                self._start_controllers(client)
            # Startup succeeded, so the end of this block must not stop the processes.
            self._exit_stack = self._exit_stack.pop_all()

    def stop(self) -> None:
        """Kill every process of the cluster. Does nothing if it is already stopped."""
        self._fake_controller_process = None
        self._exit_stack.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _configure_image_commands(self) -> None:
        for repository_suffix, tool_name in _TOOLS_BY_REPOSITORY.items():
            self._settings.image_commands[repository_suffix] = [str(tools.get_tool_path(tool_name))]
        for override in os.environ.get("SANDBOX_PROGRAMS", "").split(","):
            if override:
                repository_suffix, _, command = override.partition("=")
                self.override_program(repository_suffix.strip(), *shlex.split(command))

    def _start_etcd(self) -> str:
        """Start etcd, and return its client URL."""
        client_url = f"http://127.0.0.1:{self._etcd_client_port}"
        etcd = self._start_tool(
            "etcd",
            f"--data-dir={self.directory}/etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            "--log-level=error",
            f"--listen-client-urls={client_url}",
            f"--advertise-client-urls={client_url}",
            f"--listen-peer-urls=http://127.0.0.1:{self._etcd_peer_port}",
            "--heartbeat-interval=50",
            "--election-timeout=250",
        )
        etcd.wait_until(lambda: is_listening(self._etcd_client_port))
        return client_url

    def _start_api_server(self, etcd_url: str, client: ApiClient) -> None:
        key_file = self._server_identity.key_file
        certificate_file = self._server_identity.certificate_file
        proxy = {"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": self._settings.egress_socket}}}
        egress_config = {
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": proxy}],
        }
        egress_config_file = self._write_private_file("egress.json", json.dumps(egress_config))
        audit_policy_file = self._write_private_file("audit.json", json.dumps(AUDIT_POLICY))
        api_server = self._start_tool(
            "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._api_server_port}",
            f"--tls-cert-file={certificate_file}",
            f"--tls-private-key-file={key_file}",
            f"--token-auth-file={self._token_file}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={certificate_file}",
            f"--service-account-signing-key-file={key_file}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=127.96.0.0/16",
            "--endpoint-reconciler-type=none",
            f"--egress-selector-config-file={egress_config_file}",
            f"--audit-policy-file={audit_policy_file}",
            f"--audit-log-path={self.directory / _AUDIT_LOG_NAME}",
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-priority-and-fairness=false",
            "--allow-privileged",
            "--profiling=false",
            *self._extra_api_server_flags,
        )
        required_paths = (NAMESPACES.build_path(name="default"), _LAST_DEFAULT_ROLE_BINDING_PATH)
        api_server.wait_until(lambda: all(_has_object(client, path) for path in required_paths))

    def _start_controllers(self, client: ApiClient) -> None:
        common_flags = [
            f"--kubeconfig={self._system_kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]
        controller_manager = self._start_tool(
            "kube-controller-manager",
            *common_flags,
            f"--controllers={_KUBERNETES_CONTROLLERS}",
            "--pvclaimbinder-sync-period=2s",
            f"--root-ca-file={self.ca_file}",
            f"--service-account-private-key-file={self._server_identity.key_file}",
        )
        self._start_tool("kube-scheduler", *common_flags)
        self._settings.save(self.directory)
        self._fake_controller_process = BackgroundProcess(
            [sys.executable, "-m", "sandbox.fakes.manager", self.directory],
            self.directory / "logs" / "fake-controllers.log",
            {"PYTHONPATH": str(REPOSITORY_ROOT)},
        )
        self._exit_stack.callback(self._fake_controller_process.stop)
        self._publish_settings()
        controller_manager.wait_until(lambda: _has_object(client, SERVICE_ACCOUNTS.build_path("default", "default")))

    def _start_tool(self, tool_name: str, *arguments: str) -> BackgroundProcess:
        log_file = self.directory / "logs" / f"{tool_name}.log"
        process = BackgroundProcess([tools.get_tool_path(tool_name), *arguments], log_file, {"GOGC": "200"})
        self._exit_stack.callback(process.stop)
        return process

    def _publish_settings(self) -> None:
        """If the fake controllers run, save the settings and wait until they have loaded them."""
        if self._fake_controller_process:
            self._settings.save(self.directory)
            reload_marker = self._write_private_file(RELOAD_MARKER_NAME, "")
            self._fake_controller_process.wait_until(lambda: not reload_marker.exists())

    def _write_kubeconfig(self, file_name: str, token: str) -> Path:
        return self._write_private_file(file_name, build_kubeconfig(self.context, self.server, self.ca_file, token))

    def _write_private_file(self, file_name: str, text: str) -> Path:
        # One `open` call, because a second one could recreate a reload marker that was already deleted.
        file_path = self.directory / file_name
        with open(file_path, "w", opener=lambda path, open_flags: os.open(path, open_flags, 0o600)) as stream:
            stream.write(text)
        return file_path

    def _read_complete_lines(self, file_name: str) -> list[str]:
        """Return the lines of a log, without a last line that is still being written."""
        log_file = self.directory / file_name
        if not log_file.exists():
            return []
        return log_file.read_text().split("\n")[:-1]


def _has_object(client: ApiClient, path: str) -> bool:
    try:
        return bool(client.request("GET", path))
    except ApiError, HTTPError:
        return False
