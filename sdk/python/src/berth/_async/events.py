"""Subscriptions, which miss no event after they have been opened."""

from collections.abc import AsyncGenerator, Callable
from typing import Generic, Self, TypeVar

from .resource import AsyncResource, Parameters
from .transport import ACCEPT_FRAMES, AsyncResponse, Event

T = TypeVar("T")


class AsyncSubscription(Generic[T]):
    """An open stream of events."""

    def __init__(self, response: AsyncResponse, decode: Callable[[Event], T]) -> None:
        self._response = response
        self._decode = decode

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()

    async def __aiter__(self) -> AsyncGenerator[T, None]:
        while event := await self._response.read_event():
            if event.name != "exit":
                yield self._decode(event)
        self.close()

    def close(self) -> None:
        """End the stream. Any thread or task may call this, and a reader then gets ClosedError."""
        self._response.close()


async def subscribe(owner: AsyncResource, path: str, query: Parameters, decode: Callable[[Event], T]) -> AsyncSubscription[T]:
    """Open a stream whose first event says that the subscription is active."""
    response = await owner._send("GET", path, query, headers=ACCEPT_FRAMES)
    try:
        await response.read_required_event()
    except BaseException:
        response.close()
        raise
    return AsyncSubscription(response, decode)
