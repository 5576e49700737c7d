"""Reserves and probes TCP ports on loopback."""

import functools
import socket


def reserve_free_port() -> int:
    """Return a port in TIME_WAIT: a server can bind it, but the kernel assigns it to no other socket for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        connection, _ = server.accept()
        connection.close()
        return int(server.getsockname()[1])


@functools.cache
def reserve_closed_address() -> str:
    """Return a `host:port` that rejects every connection until this process exits.

    A program that has this address as its proxy cannot reach the network.
    """
    bound_socket = socket.socket()
    bound_socket.bind(("127.0.0.1", 0))
    port = bound_socket.getsockname()[1]
    bound_socket.detach()  # The descriptor stays open, so no other server can bind the port.
    return f"127.0.0.1:{port}"


def is_listening(port: int) -> bool:
    """Return whether a server accepts connections on `port`."""
    with socket.socket() as probe_socket:
        return probe_socket.connect_ex(("127.0.0.1", port)) == 0
