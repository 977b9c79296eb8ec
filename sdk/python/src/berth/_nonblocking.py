"""The concurrency primitives of the asyncio client. The module _blocking has the same names."""

import asyncio
import functools
import socket
from asyncio import Lock
from asyncio import to_thread as call_blocking
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractAsyncContextManager
from typing import Any, ParamSpec, TypeVar

__all__ = ["Lock", "call_blocking", "returns_context_manager", "wait_until_ready"]

P = ParamSpec("P")
T = TypeVar("T", bound=AbstractAsyncContextManager[Any, None])


async def wait_until_ready(sock: socket.socket, is_writing: bool) -> None:
    loop = asyncio.get_running_loop()
    add_callback, remove_callback = (loop.add_writer, loop.remove_writer) if is_writing else (loop.add_reader, loop.remove_reader)
    future = loop.create_future()
    descriptor = sock.fileno()
    add_callback(descriptor, _complete_future, future)
    try:
        await future
    finally:
        remove_callback(descriptor)


def _complete_future(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


class ContextCoroutine(Coroutine[Any, Any, T]):
    """A coroutine whose result is a context manager. It can be awaited, or used directly in `async with`."""

    def __init__(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, T]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *args: Any) -> Any:
        return self._coroutine.throw(*args)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> T:
        self._result = await self._coroutine
        await self._result.__aenter__()
        return self._result

    async def __aexit__(self, *exc_info: Any) -> None:
        await self._result.__aexit__(*exc_info)


def returns_context_manager(function: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, ContextCoroutine[T]]:
    @functools.wraps(function)
    def call_function(*args: P.args, **kwargs: P.kwargs) -> ContextCoroutine[T]:
        return ContextCoroutine(function(*args, **kwargs))

    return call_function
