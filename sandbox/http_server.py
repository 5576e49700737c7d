"""Base classes for the HTTP servers of the sandbox and the tests."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_SHUTDOWN_POLL_SECONDS = 0.1


class QuietRequestHandler(BaseHTTPRequestHandler):
    """A request handler that writes no access log."""

    def send_reply(self, status: int, body: bytes = b"", content_type: str = "application/json") -> None:
        """Send a complete response."""
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Discard the message."""


class BackgroundHttpServer(ThreadingHTTPServer):
    """An HTTP server that runs in a daemon thread."""

    request_queue_size = 128

    def start(self) -> None:
        """Serve requests until `stop` is called."""
        threading.Thread(target=self.serve_forever, args=(_SHUTDOWN_POLL_SECONDS,), daemon=True).start()

    def stop(self) -> None:
        """Stop the thread and close the socket."""
        self.shutdown()
        self.server_close()
