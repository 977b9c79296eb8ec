"""A sandbox's TCP ports."""

import socket
from collections.abc import AsyncGenerator
from typing import Self

from berth._encoding import encode_text, quote_segment
from berth._nonblocking import returns_context_manager

from .connection import AsyncConnection
from .routes import AsyncPortRoutes


class AsyncTunnel:
    """A TCP connection to a port in a sandbox. One thread or task may read while another writes."""

    def __init__(self, connection: AsyncConnection, received: bytes) -> None:
        self._connection = connection
        self._received = received

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()

    async def __aiter__(self) -> AsyncGenerator[bytes, None]:
        while data := await self.read():
            yield data

    async def read(self) -> bytes:
        """Return the next bytes, or b"" at the end of the stream."""
        data = self._received or await self._connection.receive()
        self._received = b""
        return data

    async def write(self, data: str | bytes) -> None:
        """Send all of data."""
        await self._connection.send(encode_text(data))

    def end(self) -> None:
        """Close the sending direction only."""
        self._connection.shut_down(socket.SHUT_WR)

    def close(self) -> None:
        """Close both directions."""
        self._connection.close()


class AsyncPorts(AsyncPortRoutes):
    """A sandbox's TCP ports."""

    @returns_context_manager
    async def connect(self, port: int) -> AsyncTunnel:
        """Connect to a port on the sandbox's loopback. NotFoundError means that nothing listens on it."""
        with await self._send_upgrade(f"/ports/{quote_segment(port)}/tunnel", {}, "tcp") as response:
            connection, received, _ = await response.upgrade()
        return AsyncTunnel(connection, received)
