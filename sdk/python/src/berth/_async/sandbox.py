"""Sandboxes."""

from __future__ import annotations

import os
import secrets
from binascii import b2a_base64
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Self, Unpack

from berth import models
from berth._encoding import encode_text, quote_segment
from berth._nonblocking import returns_context_manager
from berth.errors import CommandError, NoSandboxError
from berth.options import CodeOptions, CommandOptions, ForkOptions, OpenOptions, TerminalOptions
from berth.results import CodeResult, Result

from .client import AsyncClient
from .code import DisplayCallback, TextCallback, collect_code_events
from .files import AsyncFiles
from .jobs import AsyncJobs
from .ports import AsyncPorts
from .resource import Parameters
from .routes import AsyncContexts, AsyncNetwork, AsyncProject, AsyncSandboxRoutes, AsyncSnapshots
from .stream import AsyncCommandStream
from .terminal import AsyncTerminal, open_terminal


def _build_address(task: str, mount: str | None) -> tuple[str, Parameters]:
    """Return a sandbox's path and query."""
    query = {"mount": mount} if mount else {}
    if task in ("", ".", "..", "/"):
        return "/sandboxes/-", {**query, "task": task}
    return f"/sandboxes/{quote_segment(task)}", query


def _generate_task(prefix: str) -> str:
    """Return a new task. With an existing one, closing a temporary sandbox could purge persistent files."""
    return f"{prefix}-{secrets.token_hex(8)}"


def _build_command(command: str, stdin: str | bytes | None, options: CommandOptions) -> dict[str, Any]:
    encoded_stdin = b2a_base64(encode_text(stdin), newline=False).decode() if stdin else None
    return {**options, "command": command, "stdin": encoded_stdin, "encoding": "base64"}


class AsyncSandbox(AsyncSandboxRoutes):
    """A sandbox, from `open`, `open_temporary`, `find` or a fork. `info` is its state at that time; `inspect` gets the current one."""

    def __init__(self, client: AsyncClient, info: models.SandboxInfo, *, is_temporary: bool = False) -> None:
        scope = (client._transport, *_build_address(info.task, info.mount))
        super().__init__(*scope)
        self.client = client
        self.info = info
        self.task = info.task
        self.contexts = AsyncContexts(*scope)
        self.files = AsyncFiles(*scope)
        self.jobs = AsyncJobs(*scope)
        self.network = AsyncNetwork(*scope)
        self.ports = AsyncPorts(*scope)
        self.project = AsyncProject(*scope)
        self.snapshots = AsyncSnapshots(*scope)
        # Only the process that created a temporary sandbox purges it.
        self._owner_pid = os.getpid() if is_temporary else None

    @staticmethod
    async def _create(client: AsyncClient | None, task: str, options: OpenOptions, is_temporary: bool) -> AsyncSandbox:
        client = client or AsyncClient.get_default()
        parameters: dict[str, Any] = {**options, "task": task, "ephemeral" if is_temporary else "reuse": True}
        if any(parameters.get(name) for name in ("project_dir", "copy_cwd", "mount_cwd")):
            parameters["project_dir"] = os.path.join(os.getcwd(), parameters.get("project_dir") or "")
        info = models.SandboxInfo(await client._fetch_json("POST", "/sandboxes", parameters))
        return AsyncSandbox(client, info, is_temporary=is_temporary)

    @staticmethod
    @returns_context_manager
    async def open(task: str = "default", *, client: AsyncClient | None = None, **options: Unpack[OpenOptions]) -> AsyncSandbox:
        """Open a task's persistent sandbox, and create it if necessary. Leaving a `with` block keeps it."""
        return await AsyncSandbox._create(client, task, options, is_temporary=False)

    @staticmethod
    @returns_context_manager
    async def open_temporary(*, prefix: str = "tmp", client: AsyncClient | None = None, **options: Unpack[OpenOptions]) -> AsyncSandbox:
        """Create a sandbox that is purged when it is closed or its server exits. Its task is prefix and a random suffix."""
        return await AsyncSandbox._create(client, _generate_task(prefix), options, is_temporary=True)

    @staticmethod
    @returns_context_manager
    async def find(task: str, *, mount: str | None = None, client: AsyncClient | None = None) -> AsyncSandbox:
        """Return an existing sandbox without starting it, or raise NoSandboxError. mount is the project directory, if it has one."""
        client = client or AsyncClient.get_default()
        return AsyncSandbox(client, await AsyncSandboxRoutes(client._transport, *_build_address(task, mount)).inspect())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.task!r} on {self.info.backend}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Purge a temporary sandbox, with its files and snapshots. A persistent one is not affected."""
        if self._owner_pid == os.getpid():
            with suppress(NoSandboxError):
                await self.remove(purge=True)
            self._owner_pid = None

    async def run(
        self, command: str, *, stdin: str | bytes | None = None, check: bool = False, **options: Unpack[CommandOptions]
    ) -> Result:
        """Run shell text in a shell that keeps its state, and wait for it. Cancelling the call ends the command.

        With check, a non-zero exit code raises CommandError. Output beyond max_output is truncated; `stream` delivers all of it.
        """
        result = Result(await self._fetch_json("POST", "/exec", _build_command(command, stdin, options)))
        if check and result.exit_code != 0:
            raise CommandError(result)
        return result

    def stream(self, command: str, *, stdin: str | bytes | None = None, **options: Unpack[CommandOptions]) -> AsyncCommandStream:
        """Run shell text as `run` does, and deliver its output as it is written."""
        return AsyncCommandStream(self, {**_build_command(command, stdin, options), "stream": True})

    async def run_code(
        self,
        code: str,
        *,
        on_stdout: TextCallback | None = None,
        on_stderr: TextCallback | None = None,
        on_result: DisplayCallback | None = None,
        **options: Unpack[CodeOptions],
    ) -> CodeResult:
        """Run code in a context that keeps its variables. Cancelling the call interrupts it. The callbacks get output as it is produced."""
        if not (on_stdout or on_stderr or on_result):
            return CodeResult(await self._fetch_json("POST", "/code", {**options, "code": code}))
        with await self._send("POST", "/code", {**options, "code": code, "stream": True}) as response:
            return await collect_code_events(response, on_stdout, on_stderr, on_result)

    @returns_context_manager
    async def open_terminal(self, *, env: Mapping[str, str] | None = None, **options: Unpack[TerminalOptions]) -> AsyncTerminal:
        """Start an interactive shell, or command, on a pseudo-terminal."""
        return await open_terminal(self, {**options, "env": env})

    @returns_context_manager
    async def fork(self, task: str, **options: Unpack[ForkOptions]) -> AsyncSandbox:
        """Copy this sandbox, or a snapshot of it, to a new persistent sandbox. Processes are not copied."""
        info = models.SandboxInfo(await self._fetch_json("POST", "/fork", {**options, "task": task}))
        return AsyncSandbox(self.client, info)

    @returns_context_manager
    async def fork_temporary(self, *, prefix: str = "tmp", **options: Unpack[ForkOptions]) -> AsyncSandbox:
        """Fork to a sandbox that is purged when it is closed or its server exits. Its task is prefix and a random suffix."""
        parameters = {**options, "task": _generate_task(prefix), "ephemeral": True}
        return AsyncSandbox(self.client, models.SandboxInfo(await self._fetch_json("POST", "/fork", parameters)), is_temporary=True)

    async def fork_many(self, prefix: str, count: int, *, temporary: bool = False, **options: Unpack[ForkOptions]) -> list[AsyncSandbox]:
        """Fork to the tasks prefix-1 to prefix-count, all or none. For temporary forks, prefix gets a random suffix."""
        task = _generate_task(prefix) if temporary else prefix
        data = await self._fetch_json("POST", "/forks", {**options, "task": task, "count": count, "ephemeral": temporary})
        return [AsyncSandbox(self.client, info, is_temporary=temporary) for info in models.ForkList(data).sandboxes]
