"""Interactive terminals. Each frame is a kind, a length and a payload."""

import json
import struct
from collections.abc import AsyncGenerator
from typing import Self

from berth._encoding import encode_json, encode_text
from berth._nonblocking import Lock
from berth.errors import BerthError, create_error

from .connection import AsyncConnection
from .resource import AsyncResource, Parameters

_FRAME_HEADER = struct.Struct(">BI")
_DATA_FRAME = 0
_CONTROL_FRAME = 1
_MAX_FRAME_SIZE = 1 << 20


class AsyncTerminal:
    """A program on a pseudo-terminal. One thread or task may read while others write."""

    job_id: str | None
    """The job that holds the terminal, if it was opened with `job=True`."""
    exit_code: int | None
    """The program's exit code, once all of its output has been read."""

    def __init__(self, connection: AsyncConnection, received: bytes, job_id: str | None) -> None:
        self.job_id = job_id
        self.exit_code = None
        self._connection = connection
        self._buffer = bytearray(received)
        self._write_lock = Lock()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} job_id={self.job_id!r} exit_code={self.exit_code!r}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()

    async def __aiter__(self) -> AsyncGenerator[bytes, None]:
        while data := await self.read():
            yield data

    async def _fill_buffer(self, size: int) -> None:
        while len(self._buffer) < size:
            data = await self._connection.receive()
            if not data:
                raise create_error("connection_lost", "the server closed the terminal's connection")
            self._buffer += data

    async def read(self) -> bytes:
        """Return the next output, or b"" once the program has exited."""
        while self.exit_code is None:
            await self._fill_buffer(_FRAME_HEADER.size)
            kind, size = _FRAME_HEADER.unpack_from(self._buffer)
            end = _FRAME_HEADER.size + size
            await self._fill_buffer(end)
            payload = bytes(self._buffer[_FRAME_HEADER.size : end])
            del self._buffer[:end]
            if kind == _CONTROL_FRAME:
                self.close()
                outcome = json.loads(payload)
                if "error" in outcome:
                    raise create_error(outcome["code"], outcome["error"])
                self.exit_code = outcome["exit_code"]
            elif payload:
                return payload
        return b""

    async def _write_frame(self, kind: int, payload: bytes) -> None:
        async with self._write_lock:
            try:
                await self._connection.send(_FRAME_HEADER.pack(kind, len(payload)) + payload)
            except BerthError:
                raise
            except BaseException:  # After a cancellation, a part of the frame may have been sent.
                self.close()
                raise

    async def write(self, data: str | bytes) -> None:
        """Send keystrokes to the terminal."""
        payload = encode_text(data)
        for start in range(0, len(payload), _MAX_FRAME_SIZE):
            await self._write_frame(_DATA_FRAME, payload[start : start + _MAX_FRAME_SIZE])

    async def resize(self, rows: int, cols: int) -> None:
        """Change the terminal's size."""
        await self._write_frame(_CONTROL_FRAME, encode_json({"rows": rows, "cols": cols}).encode())

    async def wait(self) -> int:
        """Discard the unread output, and return the exit code."""
        while self.exit_code is None:
            await self.read()
        return self.exit_code

    def close(self) -> None:
        """Disconnect, which ends the program unless it is a job."""
        self._connection.close()


async def open_terminal(owner: AsyncResource, query: Parameters) -> AsyncTerminal:
    """Connect to the terminal route of a sandbox or a job."""
    with await owner._send_upgrade("/terminal", query, "berth-terminal") as response:
        connection, received, headers = await response.upgrade()
    return AsyncTerminal(connection, received, headers.get(b"berth-job", b"").decode() or None)
