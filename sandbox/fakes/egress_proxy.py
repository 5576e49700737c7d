"""The API server's egress proxy, which routes webhook calls from a cluster IP to the port of a real process."""

import select
import socket
import threading
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

from sandbox.fakes.cache import ClusterCache
from sandbox.objects import PODS, SERVICES, KubernetesObject, get_namespace, get_object_key, is_condition_true
from sandbox.settings import REJECTED_WEBHOOK_LOG_NAME

_MAX_CONNECT_ATTEMPTS = 160
_CONNECT_RETRY_SECONDS = 0.05
_BUFFER_BYTES = 1 << 16


class EgressProxy(ThreadingUnixStreamServer):
    """An HTTP CONNECT proxy on the Unix socket `ClusterSettings.egress_socket`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, cache: ClusterCache) -> None:
        super().__init__(cache.settings.egress_socket, _TunnelHandler)
        self._cache = cache
        self._outage_start_times: dict[str, float] = {}
        for kind in (PODS, SERVICES):
            cache.subscribe(kind, threading.Event())

    def reject_during_outage(self) -> bool:
        """Return whether to reject the current call, and log it if so. An outage starts at its first call."""
        outage = self._cache.settings.webhook_outage
        if not outage:
            return False
        outage_id, duration_seconds = outage
        start_time = self._outage_start_times.setdefault(outage_id, time.monotonic())
        if time.monotonic() >= start_time + duration_seconds:
            return False
        with (self._cache.cluster_directory / REJECTED_WEBHOOK_LOG_NAME).open("a") as log_stream:
            log_stream.write(f"{outage_id}\n")
        return True

    def connect_to_service(self, cluster_ip: str) -> socket.socket | None:
        """Connect to the process behind a Service, or return None if the Service has no ready pod with a process.

        Retries while a pod is ready, because the replicas share one process, which restarts during a rollout.
        """
        for _ in range(_MAX_CONNECT_ATTEMPTS):
            pods = self._list_backend_pods(cluster_ip)
            if not any(is_condition_true(pod, "Ready") for pod in pods):
                break
            for pod in pods:
                if port := self._cache.webhook_ports.get(get_object_key(pod)):
                    with suppress(OSError):
                        return socket.create_connection(("127.0.0.1", port))
            time.sleep(_CONNECT_RETRY_SECONDS)
        return None

    def _list_backend_pods(self, cluster_ip: str) -> list[KubernetesObject]:
        services = self._cache.list_objects(SERVICES)
        service = next((service for service in services if service["spec"].get("clusterIP") == cluster_ip), None)
        if service is None:
            return []
        selector = service["spec"].get("selector", {})
        return [
            pod
            for pod in self._cache.list_objects(PODS)
            if get_namespace(pod) == get_namespace(service)
            and selector.items() <= pod["metadata"].get("labels", {}).items()
            and (
                pod["metadata"]["uid"] in self._cache.process_pod_uids
                or get_object_key(pod) in self._cache.webhook_ports
            )
        ]


class _TunnelHandler(StreamRequestHandler):
    server: EgressProxy

    def handle(self) -> None:
        with suppress(OSError):
            cluster_ip = self._read_target_host()
            backend = None if self.server.reject_during_outage() else self.server.connect_to_service(cluster_ip)
            if backend is None:
                self.wfile.write(b"HTTP/1.1 503 connection refused\r\n\r\n")
                return
            with backend:
                backend.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                self._forward_data(backend)

    def _read_target_host(self) -> str:
        """Read the request `CONNECT host:port HTTP/1.1` with its headers, and return the host."""
        target = self.rfile.readline().split()[1].decode()
        while self.rfile.readline().strip():
            pass
        return target.rpartition(":")[0]

    def _forward_data(self, backend: socket.socket) -> None:
        """Copy data in both directions, until a side closes its connection or an outage starts."""
        while True:
            readable_sockets, _, _ = select.select([self.connection, backend], [], [])
            source = readable_sockets[0]
            data = source.recv(_BUFFER_BYTES)
            if not data or self.server.reject_during_outage():
                return
            destination = self.connection if source is backend else backend
            destination.sendall(data)
