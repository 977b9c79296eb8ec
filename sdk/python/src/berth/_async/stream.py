"""The output of a running command."""

from binascii import a2b_base64
from collections.abc import AsyncGenerator
from typing import Self

from berth.errors import create_error
from berth.results import Chunk, Result

from .resource import AsyncResource, Parameters
from .transport import ACCEPT_FRAMES, AsyncResponse, Event


def decode_chunk(event: Event) -> Chunk:
    """Decode a stdout or stderr event: a frame, or JSON with base64. The server splits no character between two of them."""
    data = event.data if isinstance(event.data, bytes) else a2b_base64(event.data["text"])
    return Chunk("stderr" if event.name == "stderr" else "stdout", data)


class AsyncCommandStream:
    """A command's output, as chunks. The command starts when the stream is entered or first read."""

    result: Result | None
    """The outcome, once the command has exited. Its stdout and stderr are empty, since the chunks had them."""

    def __init__(self, sandbox: AsyncResource, parameters: Parameters) -> None:
        self.result = None
        self._sandbox = sandbox
        self._parameters = parameters
        self._response: AsyncResponse | None = None
        self._is_started = False
        self._is_closed = False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._parameters['command'][:80]!r}>"

    async def __aenter__(self) -> Self:
        await self._start_once()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self.close()

    async def __aiter__(self) -> AsyncGenerator[Chunk, None]:
        """Yield the output until the command exits. To end the command early, leave the `with` block or call `close`."""
        while self.result is None:
            response = await self._start_once()
            try:
                event = await response.read_required_event()
                if event.name == "exit":
                    self.result = Result(event.data)
                    await response.read()
                    self.close()
                    return
            except BaseException:
                self.close()
                raise
            yield decode_chunk(event)

    async def _start_once(self) -> AsyncResponse:
        if not self._is_started and not self._is_closed:
            self._is_started = True
            self._response = await self._sandbox._send("POST", "/exec", self._parameters, headers=ACCEPT_FRAMES)
        if self._is_closed or self._response is None:
            self.close()
            raise create_error("closed", "the stream was closed before the command exited")
        return self._response

    async def wait(self) -> Result:
        """Discard the unread output, and return the outcome."""
        async for _ in self:
            pass
        assert self.result
        return self.result

    def close(self) -> None:
        """End the command if it is running. Any thread or task may call this, and a reader then gets ClosedError."""
        self._is_closed = True
        if self._response:
            self._response.close()
