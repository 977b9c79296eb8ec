"""Background jobs."""

import builtins
import codecs
from binascii import a2b_base64
from collections.abc import AsyncGenerator, Sequence
from typing import Unpack

from berth import models
from berth._encoding import encode_text, quote_segment
from berth._nonblocking import returns_context_manager
from berth.options import JobOptions
from berth.results import Chunk

from .events import AsyncSubscription, subscribe
from .resource import AsyncResource
from .routes import AsyncJobRoutes
from .stream import decode_chunk
from .terminal import AsyncTerminal, open_terminal


class AsyncJob(AsyncJobRoutes):
    """A job, which continues after its client exits. `info` is its state when this object was created; `inspect` gets the current one."""

    def __init__(self, sandbox: AsyncResource, info: models.JobInfo) -> None:
        super().__init__(sandbox._transport, f"{sandbox._path}/jobs/{quote_segment(info.id)}", sandbox._address_query)
        self.id = info.id
        self.info = info

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id} {self.info.command[:80]!r}>"

    async def follow(self, *, offset: int = 0) -> AsyncGenerator[Chunk, None]:
        """Yield the log from a byte offset until the job ends. A negative offset counts from the end."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with await self._send("GET", "/follow", {"offset": offset, "encoding": "base64"}) as response:
            while True:
                event = await response.read_required_event()
                if event.name == "exit":
                    return
                data = a2b_base64(event.data["text"])
                yield Chunk("stdout", data, decoder.decode(data))

    @returns_context_manager
    async def stream_output(self) -> AsyncSubscription[Chunk]:
        """Subscribe to what the job writes from this moment until it ends."""
        return await subscribe(self, "/output", {"encoding": "base64"}, decode_chunk)

    async def write(self, data: str | bytes) -> None:
        """Write to the job's stdin."""
        await self._upload("POST", "/input", {}, encode_text(data))

    async def close_input(self) -> None:
        """Close the job's stdin."""
        await self._upload("POST", "/input", {"close": True}, b"")

    @returns_context_manager
    async def attach(self, *, rows: int | None = None, cols: int | None = None) -> AsyncTerminal:
        """Attach to the terminal of a job that `open_terminal(job=True)` started."""
        return await open_terminal(self, {"rows": rows, "cols": cols})


class AsyncJobs(AsyncResource):
    """A sandbox's background jobs."""

    async def start(self, command: str | Sequence[str], **options: Unpack[JobOptions]) -> AsyncJob:
        """Start shell text with the shell's directory, variables and functions, or a program and its arguments without a shell."""
        parameters = {**options, "command" if isinstance(command, str) else "args": command}
        return AsyncJob(self, models.JobInfo(await self._fetch_json("POST", "/jobs", parameters)))

    async def get(self, job_id: str) -> AsyncJob:
        """Return an existing job."""
        return AsyncJob(self, models.JobInfo(await self._fetch_json("GET", f"/jobs/{quote_segment(job_id)}")))

    async def list(self) -> builtins.list[AsyncJob]:
        """List the jobs, the oldest first."""
        data = await self._fetch_json("GET", "/jobs")
        return [AsyncJob(self, info) for info in models.JobList(data).jobs]
