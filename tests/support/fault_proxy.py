"""A loopback proxy that injects the faults of registries and load balancers in front of a real server."""

import json
import math
import re
import select
import socket
import ssl
import sys
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from urllib.parse import urlsplit

from sandbox.http_server import BackgroundHttpServer, QuietRequestHandler

_SHUTDOWN_POLL_SECONDS = 0.01


@dataclass
class Response:
    """A response to send. With `truncate_after`, the connection is closed after that many bytes of the body."""

    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    truncate_after: int | None = None


DISCONNECT = Response(0)  # Closes the connection without a response.


def build_error_response(status, code, headers=None):
    """Return a response with the distribution API's error document for `code`."""
    body = json.dumps({"errors": [{"code": code, "message": code.lower()}]}).encode()
    return Response(status, body, headers or {})


class ProxiedRequest:
    """One request. A rule can change `path`, `headers` and `body` before the request is forwarded."""

    def __init__(self, handler, upstream_host):
        self.method = handler.command
        self.path = handler.path
        self.headers = dict(handler.headers)
        self.size = int(self.headers.get("Content-Length", 0))
        self._input_stream = handler.rfile
        self._upstream_host = upstream_host
        self._body = None

    @property
    def body(self):
        self.consume_body()
        return self._body

    @body.setter
    def body(self, body):
        self._body = body

    def consume_body(self):
        """Read the body from the client, unless it has been read."""
        if self._body is None:
            self._body = self._input_stream.read(self.size)

    def matches(self, pattern):
        """Return whether the regular expression `pattern` occurs in "METHOD path"."""
        return bool(re.search(pattern, f"{self.method} {self.path}"))

    def forward(self):
        """Send the request to the upstream server, and return its response."""
        with closing(HTTPConnection(self._upstream_host)) as connection:
            target = urlsplit(self.path)._replace(scheme="", netloc="").geturl()
            connection.request(self.method, target, self.body, self.headers | {"Content-Length": str(len(self.body))})
            response = connection.getresponse()
            return Response(response.status, response.read(), dict(response.headers))

    def forward_truncated(self, byte_count):
        """Forward `byte_count` bytes of the body, wait until the upstream server closes, and return `DISCONNECT`."""
        with closing(HTTPConnection(self._upstream_host)) as connection:
            connection.request(self.method, self.path, self._input_stream.read(byte_count), self.headers)
            connection.sock.shutdown(socket.SHUT_WR)
            while connection.sock.recv(4096):
                pass
        return DISCONNECT


@dataclass
class Rule:
    """A fault. `trigger_count` is the number of requests for which `action` produced a response."""

    pattern: str
    action: Response | Callable[[ProxiedRequest], Response | None]
    max_count: float
    trigger_count: int = 0


class FaultInjectingProxy(BackgroundHttpServer):
    """Records requests, and forwards to `upstream_host` those that no rule handles. `identity` enables TLS."""

    block_on_close = False

    def __init__(self, upstream_host, identity=None):
        super().__init__(("127.0.0.1", 0), _ProxyRequestHandler)
        self.upstream_host = upstream_host
        self.host = f"127.0.0.1:{self.server_port}"
        self.requests = []
        self._rules = []
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        if identity:
            ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            ssl_context.load_cert_chain(identity.certificate_file, identity.key_file)
            self.socket = ssl_context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def start(self):
        threading.Thread(target=self.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True).start()

    def stop(self):
        self._stopped.set()
        super().stop()

    def add_rule(self, pattern, action, max_count=math.inf):
        """Handle up to `max_count` requests that match `pattern` with a `Response`, or with `action(request)`.

        If `action` returns None, the request passes to the next rule.
        """
        rule = Rule(pattern, action, max_count)
        self._rules.append(rule)
        return rule

    def block_until_stopped(self, _request=None):
        """The rule action of a server that never responds."""
        self._stopped.wait()
        return DISCONNECT

    def find_requests(self, pattern):
        """Return the recorded requests that match `pattern`."""
        return [request for request in self.requests if request.matches(pattern)]

    def find_write_requests(self):
        """Return the recorded requests that can change the registry."""
        return self.find_requests("^(POST|PUT|PATCH|DELETE) /")

    def count_uploaded_bytes(self):
        """Return the total `Content-Length` of the recorded blob uploads."""
        return sum(request.size for request in self.find_requests("^(PUT|PATCH) .*/uploads/"))

    def create_response(self, request):
        """Record `request`, and return the response of the first rule that has one, or else that of the upstream."""
        self.requests.append(request)
        for rule in self._rules:
            with self._lock:
                if rule.trigger_count >= rule.max_count or not request.matches(rule.pattern):
                    continue
                rule.trigger_count += 1
            response = rule.action(request) if callable(rule.action) else rule.action
            if response:
                return response
            with self._lock:
                rule.trigger_count -= 1
        return request.forward()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # Clients under test disconnect on purpose.
            super().handle_error(request, client_address)


def relay_to_host(client_socket, upstream_host):
    """Copy data both ways between `client_socket` and a new connection to `upstream_host`, until either closes."""
    address, port = upstream_host.split(":")
    with socket.create_connection((address, int(port))) as upstream_socket:
        peers = {client_socket: upstream_socket, upstream_socket: client_socket}
        while True:
            readable_sockets, _, _ = select.select(list(peers), [], [])
            data = readable_sockets[0].recv(65536)
            if not data:
                return
            peers[readable_sockets[0]].sendall(data)


class _ProxyRequestHandler(QuietRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        """Open a tunnel to the upstream server, whichever host the client requests."""
        self.server.requests.append(ProxiedRequest(self, None))
        self.close_connection = True
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        relay_to_host(self.connection, self.server.upstream_host)

    def _handle_request(self):
        request = ProxiedRequest(self, self.server.upstream_host)
        response = self.server.create_response(request)
        if response is not DISCONNECT:
            request.consume_body()  # As nginx does before it rejects a request.
            self._write_response(response)
        if response is DISCONNECT or response.truncate_after is not None:
            self.close_connection = True
            with suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    def _write_response(self, response):
        has_body = self.command != "HEAD"
        headers = dict(response.headers)
        if has_body:
            headers["Content-Length"] = str(len(response.body))
        self.send_response_only(response.status)
        for name, value in headers.items():
            if name not in ("Connection", "Transfer-Encoding"):
                self.send_header(name, value)
        self.end_headers()
        if has_body:
            self.wfile.write(response.body[: response.truncate_after])

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = _handle_request
