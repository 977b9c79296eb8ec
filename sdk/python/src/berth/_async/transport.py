"""HTTP/1.1 on pooled connections. A request is sent once, and never repeated."""

from __future__ import annotations

import json
import time
from collections import deque
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, Self

# http.client takes five times as much CPU for a request, and httpx eighteen times.
import httptools  # type: ignore[import-untyped]

from berth._endpoint import PrivateEndpoint, RemoteEndpoint
from berth._nonblocking import call_blocking
from berth.errors import BerthError, ConnectionLostError, create_error

from .connection import AsyncConnection

# The server closes a connection after two idle minutes, and many proxies after one.
_MAX_IDLE_SECONDS = 30
_MAX_IDLE_CONNECTIONS = 64
_UPLOAD_CHUNK_SIZE = 1 << 20
_FRAMES_TYPE = "application/vnd.berth.frames"
_FRAME_HEADER_SIZE = 5
_OUTPUT_FRAME_NAMES = {1: "stdout", 2: "stderr"}

ACCEPT_FRAMES = f"Accept: {_FRAMES_TYPE}, text/event-stream\r\n"
"""The header that requests output as raw bytes, from a route that offers that."""


class Event(NamedTuple):
    """A stream's event, with its parsed JSON, or the bytes of an output frame."""

    name: str
    data: Any


class _Message:
    """The callbacks of the HTTP parser, and what they have collected."""

    def __init__(self) -> None:
        self.headers: dict[bytes, bytes] = {}
        self.chunks: deque[bytes] = deque()
        self.on_body = self.chunks.append
        self.has_headers = False
        self.is_complete = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self.has_headers = True

    def on_message_complete(self) -> None:
        self.is_complete = True


class AsyncResponse:
    """The response to a request that has been sent. Closing it before its end cancels the request."""

    def __init__(self, connection: AsyncConnection, idle_connections: deque[AsyncConnection]) -> None:
        self.status = 0
        self.can_reuse_connection = True
        self._connection = connection
        # The first thread to pop the connection releases it, so a late close cannot affect the connection's next request.
        self._unreleased = [connection]
        self._idle_connections = idle_connections
        self._message: Any = _Message()
        self._parser = httptools.HttpResponseParser(self._message)
        self._event_buffer = bytearray()
        self._event_name = ""
        self._unread_frames = memoryview(b"")
        # These hold an incomplete frame, so that a read can continue after a cancellation.
        self._frame_header = b""
        self._frame_parts: list[memoryview] = []
        self._upgraded_data = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            connection = self._unreleased.pop()
        except IndexError:
            return
        if self._message.is_complete and self.can_reuse_connection and self._message.headers.get(b"connection") != b"close":
            connection.idle_since = time.monotonic()
            self._idle_connections.append(connection)
        else:
            connection.close()

    async def _receive(self) -> None:
        data = await self._connection.receive()
        if not data:
            raise create_error("connection_lost", "the server closed the connection; the request may have taken effect")
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._upgraded_data = data[upgrade.args[0] :]
        except httptools.HttpParserError as error:
            raise create_error("connection_lost", f"the server's response is not HTTP: {error}") from error

    async def _read_status(self) -> None:
        while not self._message.has_headers:
            await self._receive()
        self.status = self._parser.get_status_code()
        if self.status >= 300:
            while not self._message.is_complete:
                await self._receive()
            raise _parse_error(b"".join(self._message.chunks), self.status)

    async def read_chunk(self) -> bytes:
        """Return the next part of the body, or b"" at its end. An error status raises its exception."""
        if not self.status:
            await self._read_status()
        while not self._message.chunks and not self._message.is_complete:
            await self._receive()
        data = b"".join(self._message.chunks)
        self._message.chunks.clear()
        return data

    async def read(self) -> bytes:
        chunks = []
        while chunk := await self.read_chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    async def read_json(self) -> Any:
        """Return the parsed body. An empty one is an empty object."""
        body = await self.read()
        try:
            return json.loads(body.decode() or "{}")
        except ValueError:
            raise _parse_error(body, self.status) from None

    async def _read_line(self) -> bytearray | None:
        """Return the body's next line without its newline, or None at the end of the body. Each byte is searched once."""
        start = 0
        while (end := self._event_buffer.find(b"\n", start)) < 0:
            start = len(self._event_buffer)
            chunk = await self.read_chunk()
            if not chunk:
                return None
            self._event_buffer += chunk
        line = self._event_buffer[:end]
        del self._event_buffer[: end + 1]
        return line

    async def _read_exactly(self, size: int) -> bytes | None:
        """Return the body's next size bytes, or None if it has fewer. Each byte is copied once."""
        parts = self._frame_parts
        size -= sum(map(len, parts))
        while size:
            while not self._unread_frames:
                if self._message.chunks:
                    self._unread_frames = memoryview(self._message.chunks.popleft())
                elif self._message.is_complete:
                    return None
                else:
                    await self._receive()
            parts.append(self._unread_frames[:size])
            self._unread_frames = self._unread_frames[size:]
            size -= len(parts[-1])
        self._frame_parts = []
        return b"".join(parts)

    async def _read_framed_event(self) -> Event | None:
        while header := self._frame_header or await self._read_exactly(_FRAME_HEADER_SIZE):
            self._frame_header = header
            payload = await self._read_exactly(int.from_bytes(header[1:]))
            if payload is None:
                break
            self._frame_header = b""
            if not payload:  # a keepalive
                continue
            if name := _OUTPUT_FRAME_NAMES.get(header[0]):
                return Event(name, payload)
            event = json.loads(payload)
            if event["event"] == "error":
                raise create_error(event["data"]["code"], event["data"]["error"])
            return Event(event["event"], event["data"])
        return None

    async def read_event(self) -> Event | None:
        """Return the next event, or None after the last. An error event raises its exception."""
        if not self.status:
            await self._read_status()
        if self._message.headers.get(b"content-type") == _FRAMES_TYPE.encode():
            return await self._read_framed_event()
        while (line := await self._read_line()) is not None:
            if line.startswith(b"event: "):
                self._event_name = line.removeprefix(b"event: ").decode()
            elif line.startswith(b"data: "):
                del line[: len(b"data: ")]
                if self._event_name == "error":
                    raise _parse_error(bytes(line), None)
                return Event(self._event_name, json.loads(line.decode()))
        return None

    async def read_required_event(self) -> Event:
        """Return the next event of a stream whose final event is yet to come."""
        event = await self.read_event()
        if event is None:
            raise create_error("connection_lost", "the stream ended before its final event")
        return event

    async def upgrade(self) -> tuple[AsyncConnection, bytes, dict[bytes, bytes]]:
        """Wait for status 101. Return the connection, which the caller then owns, the data already received, and the headers."""
        await self._read_status()
        if self.status != 101:
            raise create_error("failed", f"expected status 101, got {self.status}; a proxy must forward the Upgrade header")
        return self._unreleased.pop(), self._upgraded_data, self._message.headers


def _parse_error(body: bytes, status: int | None) -> BerthError:
    try:
        failure = json.loads(body)
        return create_error(failure["code"], failure["error"], status)
    except (ValueError, KeyError, TypeError):
        return create_error("failed", f"the response, with status {status}, is not from Berth's API: {body[:200]!r}", status)


class AsyncTransport:
    """The connections to one server."""

    def __init__(self, endpoint: PrivateEndpoint | RemoteEndpoint) -> None:
        self.endpoint = endpoint
        self._idle_connections: deque[AsyncConnection] = deque(maxlen=_MAX_IDLE_CONNECTIONS)

    async def _acquire_connection(self) -> AsyncConnection:
        with suppress(IndexError):
            while True:
                connection = self._idle_connections.pop()
                if time.monotonic() - connection.idle_since < _MAX_IDLE_SECONDS and connection.is_reusable():
                    return connection
                connection.close()
        return await call_blocking(self._connect)

    def _connect(self) -> AsyncConnection:
        try:
            return AsyncConnection(self.endpoint.dial())
        except OSError as error:
            raise create_error("unavailable", f"cannot connect to {self.endpoint.description}: {error}") from error

    async def send(self, method: str, target: str, body: bytes | BinaryIO = b"", headers: str = "") -> AsyncResponse:
        """Send a request, without waiting for its response. headers are lines that end in CRLF."""
        connection = await self._acquire_connection()
        response = AsyncResponse(connection, self._idle_connections)
        head = f"{method} {self.endpoint.path_prefix}{target} HTTP/1.1\r\n{connection.headers}{headers}"
        try:
            if isinstance(body, bytes):
                await connection.send(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
            else:
                await connection.send(f"{head}Transfer-Encoding: chunked\r\n\r\n".encode())
                while chunk := await call_blocking(body.read, _UPLOAD_CHUNK_SIZE):
                    await connection.send(b"%x\r\n%b\r\n" % (len(chunk), chunk))
                await connection.send(b"0\r\n\r\n")
        except ConnectionLostError:  # The server may have rejected the request early, and the response says why.
            response.can_reuse_connection = False
        except BaseException:
            response.close()
            raise
        return response

    async def close(self) -> None:
        self._idle_connections.clear()
        await call_blocking(self.endpoint.close)
