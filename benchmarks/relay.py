"""A TCP relay on loopback that adds network latency, also to the handshake. Bandwidth is not limited."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

_MAX_BYTES_IN_FLIGHT = 16 << 20  # In each direction of one connection.


class _DelayingEndpoint(asyncio.Protocol):
    """One socket of a relayed connection. Data that it receives is written to `peer` after `delay_seconds`."""

    peer: _DelayingEndpoint

    def __init__(self, delay_seconds: float) -> None:
        self._delay_seconds = delay_seconds
        self._loop = asyncio.get_running_loop()
        self._chunks_in_flight: deque[bytes] = deque()
        self._bytes_in_flight = 0
        self._is_peer_buffer_full = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.pause_reading()  # Until `peer` is connected.

    def data_received(self, data: bytes) -> None:
        self._chunks_in_flight.append(data)
        self._bytes_in_flight += len(data)
        self._loop.call_later(self._delay_seconds, self._deliver_next_chunk)
        self.update_flow_control()

    def connection_lost(self, error: Exception | None) -> None:
        self.data_received(b"")  # An empty chunk closes the peer, after the data that precedes it.

    def pause_writing(self) -> None:
        self.peer._is_peer_buffer_full = True

    def resume_writing(self) -> None:
        self.peer._is_peer_buffer_full = False
        self.peer.update_flow_control()

    def update_flow_control(self) -> None:
        if self._is_peer_buffer_full or self._bytes_in_flight > _MAX_BYTES_IN_FLIGHT:
            self.transport.pause_reading()
        else:
            self.transport.resume_reading()

    def _deliver_next_chunk(self) -> None:
        chunk = self._chunks_in_flight.popleft()
        self._bytes_in_flight -= len(chunk)
        if not chunk:
            self.peer.transport.close()
        elif not self.peer.transport.is_closing():
            self.peer.transport.write(chunk)
        self.update_flow_control()


@contextmanager
def start_relay(target_port: int, round_trip_seconds: float) -> Iterator[int]:
    """Yield a loopback port that forwards to `target_port`. If `round_trip_seconds` is 0, yield `target_port`."""
    if not round_trip_seconds:
        yield target_port
        return
    one_way_seconds = round_trip_seconds / 2
    loop = asyncio.new_event_loop()
    connect_tasks: set[asyncio.Task[None]] = set()  # The loop keeps only weak references to tasks.

    async def connect_to_target(client: _DelayingEndpoint) -> None:
        await asyncio.sleep(round_trip_seconds)  # The TCP handshake.
        _, target = await loop.create_connection(lambda: _DelayingEndpoint(one_way_seconds), "127.0.0.1", target_port)
        client.peer = target
        target.peer = client
        client.update_flow_control()
        target.update_flow_control()

    def accept_client() -> _DelayingEndpoint:
        client = _DelayingEndpoint(one_way_seconds)
        connect_tasks.add(loop.create_task(connect_to_target(client)))
        return client

    server = loop.run_until_complete(loop.create_server(accept_client, "127.0.0.1", 0, backlog=256))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        loop.call_soon_threadsafe(loop.call_later, 3 * round_trip_seconds, loop.stop)  # Delivers the pending chunks.
        thread.join()
        server.close()
        loop.close()
