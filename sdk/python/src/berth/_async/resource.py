"""The base class of every object that has routes."""

import os
import secrets
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from berth._archive import LocalPath
from berth._encoding import encode_json, encode_query
from berth._nonblocking import call_blocking
from berth.errors import create_error

from .transport import AsyncResponse, AsyncTransport

Parameters = Mapping[str, Any]


class AsyncResource:
    """Routes that share a path prefix, and the query parameters that complete a sandbox's address."""

    def __init__(self, transport: AsyncTransport, path: str = "", address_query: Parameters | None = None) -> None:
        self._transport = transport
        self._path = path
        self._address_query = address_query or {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._path}>" if self._path else f"<{type(self).__name__}>"

    def _build_target(self, path: str, query: Parameters) -> str:
        return self._path + path + encode_query({**self._address_query, **query})

    async def _send(
        self,
        method: str,
        path: str,
        parameters: Parameters | None = None,
        query_names: Collection[str] = (),
        headers: str = "",
    ) -> AsyncResponse:
        """The parameters of a POST or PATCH are a JSON body, apart from query_names. Those of other methods are the query."""
        parameters = parameters or {}
        if method not in ("POST", "PATCH"):
            return await self._transport.send(method, self._build_target(path, parameters), headers=headers)
        labels = parameters.get("labels")
        if isinstance(labels, Mapping) and None in labels.values():  # the server would read it as an empty string
            raise create_error("invalid", "the value of a label must be a string, and one is None")
        target = self._build_target(path, {name: parameters.get(name) for name in query_names})
        body = {name: value for name, value in parameters.items() if value is not None and name not in query_names}
        return await self._transport.send(method, target, encode_json(body).encode(), headers + "Content-Type: application/json\r\n")

    async def _send_body(self, method: str, path: str, query: Parameters, body: bytes | BinaryIO) -> AsyncResponse:
        return await self._transport.send(method, self._build_target(path, query), body, "Content-Type: application/octet-stream\r\n")

    async def _send_upgrade(self, path: str, query: Parameters, protocol: str) -> AsyncResponse:
        return await self._transport.send("GET", self._build_target(path, query), headers=f"Connection: Upgrade\r\nUpgrade: {protocol}\r\n")

    async def _fetch_bytes(self, method: str, path: str, parameters: Parameters | None = None, query_names: Collection[str] = ()) -> bytes:
        with await self._send(method, path, parameters, query_names) as response:
            return await response.read()

    async def _fetch_json(self, method: str, path: str, parameters: Parameters | None = None, query_names: Collection[str] = ()) -> Any:
        with await self._send(method, path, parameters, query_names) as response:
            return await response.read_json()

    async def _upload(self, method: str, path: str, query: Parameters, body: bytes | BinaryIO) -> Any:
        with await self._send_body(method, path, query, body) as response:
            return await response.read_json()

    async def _download(self, path: str, query: Parameters, output: BinaryIO) -> None:
        with await self._send("GET", path, query) as response:
            while chunk := await response.read_chunk():
                await call_blocking(output.write, chunk)

    async def _download_file(self, path: str, query: Parameters, destination: LocalPath, mode: int = 0o666) -> None:
        """Replace destination only when the download is complete. mode is subject to the umask."""
        directory = Path(destination).parent
        directory.mkdir(parents=True, exist_ok=True)
        temporary_path = directory / f".berth-{secrets.token_hex(8)}"
        try:
            with os.fdopen(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as output:
                await self._download(path, query, output)
            temporary_path.replace(destination)
        finally:
            temporary_path.unlink(missing_ok=True)
