"""Runs the real program for a pod's image as a process, with the pod's environment, volumes and ServiceAccount."""

import io
import re
import socket
import ssl
import tarfile
from collections.abc import Mapping
from pathlib import Path

from sandbox import tools
from sandbox.api_client import build_kubeconfig
from sandbox.fakes.cache import ClusterCache
from sandbox.fakes.image_pull import PulledImage
from sandbox.fakes.pod_inputs import read_volume_files, resolve_environment
from sandbox.objects import LEASES, SERVICE_ACCOUNTS, KubernetesObject, get_namespace, get_object_key
from sandbox.ports import reserve_closed_address, reserve_free_port
from sandbox.processes import BackgroundProcess

_TOKEN_LIFETIME_SECONDS = 365 * 86400


class PodProcess:
    """The process of a pod's first container. Its output goes to `logs/<namespace>_<pod>.log`.

    Nothing is mounted. The files of each volume are written under a directory for the pod, and the mount paths in
    the arguments, the environment and the ConfigMap volumes are rewritten to point there.

    Args:
        images: The pod's pulled images, by their reference.
    """

    def __init__(
        self, cache: ClusterCache, pod: KubernetesObject, command: list[str], images: Mapping[str, PulledImage]
    ) -> None:
        self.pod = pod
        self.command = command
        self._cache = cache
        self._container = pod["spec"]["containers"][0]
        self._root_directory: Path = cache.cluster_directory / "pods" / pod["metadata"]["uid"]

        image = images[self._container["image"]]
        pod_environment = image.env | resolve_environment(cache, pod, self._container)
        self._mount_paths = [mount["mountPath"] for mount in self._container.get("volumeMounts", [])]
        if kodata_path := pod_environment.get("KO_DATA_PATH"):
            kodata_files = _extract_files(image, path_prefix=f"{kodata_path.strip('/')}/")
            _write_files(self._root_directory / kodata_path.lstrip("/"), kodata_files)
            self._mount_paths.append(kodata_path)
        self._write_volumes(images)
        self._webhook_port = reserve_free_port() if "WEBHOOK_PORT" in pod_environment else None
        env = {name: self._rewrite_mount_paths(value) for name, value in pod_environment.items()}
        env |= self._build_host_environment(self._write_kubeconfig())

        self._delete_leases()
        namespace, name = get_object_key(pod)
        log_file = cache.cluster_directory / "logs" / f"{namespace}_{name}.log"
        self._process = BackgroundProcess([*command, *self._build_arguments()], log_file, env)

    @property
    def exit_code(self) -> int | None:
        """The exit code, or None while the process runs."""
        return self._process.exit_code

    def probe_readiness(self) -> bool:
        """Return whether the process is ready, and publish the port of a ready webhook.

        A webhook is ready when it completes a TLS handshake. Like a kubelet, the probe does not verify the certificate.
        """
        pod_key = get_object_key(self.pod)
        if not self._webhook_port or pod_key in self._cache.webhook_ports:
            return True
        ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        ssl_context.check_hostname = False
        ssl_context.verify_mode = ssl.CERT_NONE
        try:
            with (
                socket.create_connection(("127.0.0.1", self._webhook_port), timeout=1) as connection,
                ssl_context.wrap_socket(connection),
            ):
                self._cache.webhook_ports[pod_key] = self._webhook_port
        except OSError:
            return False
        return True

    def stop(self) -> None:
        """Remove the process from the webhook route, and kill it."""
        self._cache.webhook_ports.pop(get_object_key(self.pod), None)
        self._process.stop()

    def _rewrite_mount_paths(self, text: str) -> str:
        if not self._mount_paths:
            return text
        alternatives = "|".join(map(re.escape, self._mount_paths))
        return re.sub(
            rf"(?<![\w/.-])({alternatives})(?![\w.-])", lambda match: f"{self._root_directory}{match[0]}", text
        )

    def _write_volumes(self, images: Mapping[str, PulledImage]) -> None:
        volumes_by_name = {volume["name"]: volume for volume in self.pod["spec"].get("volumes", [])}
        for mount in self._container.get("volumeMounts", []):
            volume = volumes_by_name[mount["name"]]
            if "image" in volume:
                files = _extract_files(images[volume["image"]["reference"]])
            else:
                files = read_volume_files(self._cache, self.pod, volume)
            if "configMap" in volume:
                files = {name: self._rewrite_mount_paths(data.decode()).encode() for name, data in files.items()}
            _write_files(self._root_directory / mount["mountPath"].lstrip("/"), files)

    def _build_arguments(self) -> list[str]:
        # The sandbox's own builds are Knative 1.15, which exits on the flags of later releases.
        if tools.CACHE_DIRECTORY.name in Path(self.command[0]).parts:
            return []
        # Each program has only one process, so it needs no leader election.
        arguments = self._container.get("args", [])
        return [self._rewrite_mount_paths(argument) for argument in arguments if "leader-elect" not in argument]

    def _delete_leases(self) -> None:
        """Delete the Leases of the previous process, so that the new one does not wait until they expire."""
        for lease in self._cache.client.request("GET", LEASES.build_path(get_namespace(self.pod)))["items"]:
            if lease["metadata"]["name"].startswith(f"{self._container['name']}."):
                self._cache.delete_object(LEASES, *get_object_key(lease))

    def _write_kubeconfig(self) -> Path:
        client = self._cache.client
        namespace = get_namespace(self.pod)
        service_account_path = SERVICE_ACCOUNTS.build_path(namespace, self.pod["spec"]["serviceAccountName"])
        token_request = {"spec": {"expirationSeconds": _TOKEN_LIFETIME_SECONDS}}
        token = client.request("POST", f"{service_account_path}/token", token_request)["status"]["token"]
        kubeconfig = build_kubeconfig("pod", client.server, client.ca_file, token, namespace)
        _write_files(self._root_directory, {"kubeconfig": kubeconfig.encode()})
        return self._root_directory / "kubeconfig"

    def _build_host_environment(self, kubeconfig_path: Path) -> dict[str, str]:
        closed_address = reserve_closed_address()
        return {
            "KUBECONFIG": str(kubeconfig_path),
            "HOME": str(self._root_directory),
            "PATH": "/usr/bin:/bin",
            "GOGC": "200",
            "KUBE_API_QPS": "1000",
            "KUBE_API_BURST": "1000",
            "WEBHOOK_PORT": str(self._webhook_port or reserve_free_port()),
            "PROFILING_PORT": str(reserve_free_port()),
            "METRICS_PROMETHEUS_HOST": "127.0.0.1",
            "METRICS_PROMETHEUS_PORT": str(reserve_free_port()),
            # The air gap. Go bypasses the proxy for loopback, and also for the metadata services of clouds.
            "HTTP_PROXY": f"http://{closed_address}",
            "HTTPS_PROXY": f"http://{closed_address}",
            "GCE_METADATA_HOST": closed_address,
            "AWS_EC2_METADATA_DISABLED": "true",
        }


def _extract_files(image: PulledImage, path_prefix: str = "") -> dict[str, bytes]:
    """Return the regular files of `image` under `path_prefix`, by their path without that prefix."""
    files = {}
    for digest in image.layer_digests:
        with tarfile.open(fileobj=io.BytesIO(image.session.fetch_blob(digest))) as archive:
            for member in archive:
                member_path = member.name.lstrip("/")
                if member.isfile() and member_path.startswith(path_prefix) and (stream := archive.extractfile(member)):
                    files[member_path.removeprefix(path_prefix)] = stream.read()
    return files


def _write_files(output_directory: Path, files: Mapping[str, bytes]) -> None:
    """Write `files` as executables. A path that contains `..` is skipped."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for relative_path, data in files.items():
        if ".." in Path(relative_path).parts:
            continue
        file_path = output_directory / relative_path
        file_path.parent.mkdir(parents=True, exist_ok=True)
        file_path.write_bytes(data)
        file_path.chmod(0o755)
