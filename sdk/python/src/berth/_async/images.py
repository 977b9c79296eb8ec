"""The image store."""

import os
import tempfile
from collections.abc import Callable, Mapping
from typing import Unpack

from berth import models
from berth._archive import LocalPath, pack_directory
from berth._endpoint import PrivateEndpoint
from berth._nonblocking import call_blocking
from berth.options import BuildOptions

from .routes import AsyncImageRoutes


class AsyncImages(AsyncImageRoutes):
    """The image store, which all profiles share."""

    async def build(
        self,
        name: str,
        context_dir: LocalPath,
        *,
        args: Mapping[str, str] | None = None,
        on_output: Callable[[str], object] | None = None,
        **options: Unpack[BuildOptions],
    ) -> models.Image:
        """Build the Dockerfile in a local directory. args are the values of ARG instructions, and on_output gets the steps' output."""
        query = {"name": name, "args": args, "stream": True, **options}
        if isinstance(self._transport.endpoint, PrivateEndpoint):
            context_path = await call_blocking(os.path.abspath, os.fspath(context_dir))
            if file := options.get("file"):
                query["file"] = f"{context_path}/{file}"
            response = await self._send_body("POST", "/images/build", {**query, "context_dir": context_path}, b"")
        else:
            with tempfile.TemporaryFile() as archive:
                await call_blocking(pack_directory, context_dir, archive)
                response = await self._send_body("POST", "/images/build", query, archive)
        with response:
            while True:
                event = await response.read_required_event()
                if event.name == "image":
                    return models.Image(event.data)
                if on_output:
                    on_output(event.data["text"])

    async def import_archive(self, archive_path: LocalPath, name: str) -> models.Image:
        """Store a local root file system tar, OCI archive or output of `docker save`."""
        with await call_blocking(lambda: open(archive_path, "rb")) as archive:
            return models.Image(await self._upload("PUT", "/images/archive", {"name": name}, archive))

    async def save_archive(self, name: str, archive_path: LocalPath) -> None:
        """Write an image to a local archive, which `docker load` accepts."""
        await self._download_file("/images/archive", {"name": name}, archive_path)
