"""A sandbox's files."""

import os
import stat
import tempfile
from collections.abc import AsyncGenerator
from typing import BinaryIO, Unpack

from berth import models
from berth._archive import LocalPath, extract_directory, pack_directory
from berth._encoding import encode_text
from berth._endpoint import PrivateEndpoint
from berth._nonblocking import call_blocking, returns_context_manager
from berth.options import ReadOptions, TransferOptions, WatchOptions, WriteOptions

from .events import AsyncSubscription, subscribe
from .routes import AsyncFileRoutes

FileContent = str | bytes | bytearray | memoryview | BinaryIO


class AsyncFiles(AsyncFileRoutes):
    """A sandbox's files. A relative path starts in the shell's directory."""

    async def read(self, path: str, **options: Unpack[ReadOptions]) -> bytes:
        """Read a file's bytes."""
        return await self._fetch_bytes("GET", "/files", {"path": path, **options})

    async def read_text(self, path: str, encoding: str = "utf-8", errors: str = "strict", **options: Unpack[ReadOptions]) -> str:
        """Read a file, and decode it as `bytes.decode` does."""
        data = await self.read(path, **options)
        return data.decode(encoding, errors)

    async def read_chunks(self, path: str, **options: Unpack[ReadOptions]) -> AsyncGenerator[bytes, None]:
        """Read a file of any size in parts."""
        with await self._send("GET", "/files", {"path": path, **options}) as response:
            while chunk := await response.read_chunk():
                yield chunk

    async def write(self, path: str, data: FileContent, **options: Unpack[WriteOptions]) -> models.FileChange:
        """Create or atomically replace a file, and create its parents. Text is written as UTF-8, and a binary file is streamed."""
        body = encode_text(data) if isinstance(data, str | bytearray | memoryview) else data
        return models.FileChange(await self._upload("PUT", "/files", {"path": path, **options}, body))

    async def upload(self, local_path: LocalPath, path: str, **options: Unpack[TransferOptions]) -> models.FileChange:
        """Copy a local file to path, or merge a local directory's contents into the directory path."""
        local_mode = os.stat(local_path).st_mode
        if not stat.S_ISDIR(local_mode):
            with await call_blocking(lambda: open(local_path, "rb")) as file:
                return await self.write(path, file, mode=f"{local_mode & 0o777:o}", **options)
        if isinstance(self._transport.endpoint, PrivateEndpoint):
            query = {"path": path, "host_dir": await call_blocking(os.path.realpath, os.fspath(local_path)), **options}
            return models.FileChange(await self._upload("POST", "/files/tree/upload", query, b""))
        with tempfile.TemporaryFile() as archive:
            await call_blocking(pack_directory, local_path, archive)
            return models.FileChange(await self._upload("PUT", "/files/tree", {"path": path, **options}, archive))

    async def download(self, path: str, local_path: LocalPath, **options: Unpack[TransferOptions]) -> None:
        """Copy a file to local_path, or merge a directory's contents into it. Symbolic links are copied as they are.

        Nothing is written through a link, and FIFOs are left out. A private server copies a directory itself,
        which is several times faster, and keeps modes as `berth cp` does.
        """
        query = {"path": path, **options}
        info = await self.stat(path, **options)
        if info.type != "directory":
            await self._download_file("/files", query, local_path, int(info.mode, 8))
            return
        if isinstance(self._transport.endpoint, PrivateEndpoint):
            host_dir = await call_blocking(os.path.realpath, os.fspath(local_path))
            await self._upload("POST", "/files/tree/download", {**query, "host_dir": host_dir}, b"")
            return
        with tempfile.TemporaryFile() as archive:
            await self._download("/files/tree", query, archive)
            await call_blocking(extract_directory, archive, local_path)

    @returns_context_manager
    async def watch(self, path: str | None = None, **options: Unpack[WatchOptions]) -> AsyncSubscription[models.FileEvent]:
        """Subscribe to the changes in a directory, by default the shell's."""
        return await subscribe(self, "/files/watch", {"path": path, **options}, lambda event: models.FileEvent(event.data))
