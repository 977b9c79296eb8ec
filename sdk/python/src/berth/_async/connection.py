"""A socket that any thread or task can close while another one waits on it."""

import os
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from berth._endpoint import Dialed
from berth._nonblocking import wait_until_ready
from berth.errors import create_error

T = TypeVar("T")

_RECEIVE_SIZE = 64 << 10


class AsyncConnection:
    """The socket is non-blocking and belongs to no event loop, so one pool serves every thread and loop."""

    def __init__(self, dialed: Dialed) -> None:
        self.headers = dialed.headers
        self.idle_since = 0.0
        self._socket = dialed.sock
        self._socket.setblocking(False)
        self._owner_pid = os.getpid()
        # The lock keeps the descriptor open during a system call, and _waiter_count keeps it open during a wait.
        self._lock = threading.RLock()
        self._waiter_count = 0
        self._is_closed = False

    def __del__(self) -> None:
        self._socket.close()

    async def _call_when_ready(self, function: Callable[[Any], T], argument: Any, is_writing: bool) -> T:
        while True:
            with self._lock:
                if self._is_closed:
                    raise create_error("closed", "the connection was closed by the caller")
                try:
                    return function(argument)
                except BlockingIOError:
                    pass
                except (ssl.SSLWantReadError, ssl.SSLWantWriteError) as error:
                    is_writing = isinstance(error, ssl.SSLWantWriteError)
                except OSError as error:
                    raise create_error("connection_lost", f"the connection to the server was lost: {error}") from error
                self._waiter_count += 1
            try:
                await wait_until_ready(self._socket, is_writing)
            finally:
                with self._lock:
                    self._waiter_count -= 1
                    if self._is_closed and not self._waiter_count:
                        self._socket.close()

    async def receive(self) -> bytes:
        """Return the next bytes, or b"" at the end of the stream."""
        return await self._call_when_ready(self._socket.recv, _RECEIVE_SIZE, is_writing=False)

    async def send(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining:
            remaining = remaining[await self._call_when_ready(self._socket.send, remaining, is_writing=True) :]

    def is_reusable(self) -> bool:
        """Report whether this idle connection belongs to this process, and the server has not closed it."""
        if self._owner_pid != os.getpid():
            return False
        try:
            self._socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return False

    def shut_down(self, how: int) -> None:
        # In a forked child, a shutdown would end the parent's request. SSLSocket.shutdown would also disable decryption.
        if self._owner_pid == os.getpid():
            with self._lock, suppress(OSError):
                socket.socket.shutdown(self._socket, how)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self.shut_down(socket.SHUT_RDWR)
            if not self._waiter_count:
                self._socket.close()
