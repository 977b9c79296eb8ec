"""The concurrency primitives of the blocking client. The module _nonblocking has the same names."""

import select
import socket
from collections.abc import Callable
from threading import Lock
from typing import ParamSpec, TypeVar

__all__ = ["Lock", "call_blocking", "returns_context_manager", "wait_until_ready"]

P = ParamSpec("P")
T = TypeVar("T")


def wait_until_ready(sock: socket.socket, is_writing: bool) -> None:
    poller = select.poll()
    poller.register(sock, select.POLLOUT if is_writing else select.POLLIN)
    poller.poll()


def call_blocking(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    return function(*args, **kwargs)


def returns_context_manager(function: Callable[P, T]) -> Callable[P, T]:
    return function
