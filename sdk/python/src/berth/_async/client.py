"""The connection to a server, and the routes that belong to no sandbox."""

from __future__ import annotations

import os
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Self

from berth import models
from berth._encoding import quote_segment
from berth._endpoint import PrivateEndpoint, RemoteEndpoint
from berth.errors import create_error

from .images import AsyncImages
from .routes import AsyncBoard, AsyncClientRoutes
from .transport import AsyncTransport

_default_clients: dict[type, Any] = {}


class AsyncClient(AsyncClientRoutes):
    """A client of one server. It can be shared by threads, event loops and forked processes.

    Args:
        url: The server's address. It defaults to BERTH_API_URL. With neither, the first request starts a private server.
        api_key: The key of url. It defaults to BERTH_API_KEY.
        profile: The profile of a private server.
        executable: The `berth` program of a private server.
        env: The whole environment of a private server. It defaults to that of this process when the server starts.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        profile: str | None = None,
        executable: str | os.PathLike[str] = "berth",
        env: Mapping[str, str] | None = None,
    ) -> None:
        url = url or os.environ.get("BERTH_API_URL")
        if url and profile:
            raise create_error("invalid", "profile applies only to a private server, and url (BERTH_API_URL) is set")
        endpoint = RemoteEndpoint(url, api_key or os.environ.get("BERTH_API_KEY", "")) if url else PrivateEndpoint(executable, profile, env)
        super().__init__(AsyncTransport(endpoint))
        self.images = AsyncImages(self._transport)

    @classmethod
    def get_default(cls) -> AsyncClient:
        """Return the process's shared client, which sandboxes use if they are given none."""
        client: AsyncClient = _default_clients.get(cls) or _default_clients.setdefault(cls, cls())
        return client

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._transport.endpoint.description}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections, and stop a private server, which purges its temporary sandboxes. The end of the process does the same."""
        await self._transport.close()

    def get_board(self, name: str = "default") -> AsyncBoard:
        """Return a task board, without a request."""
        return AsyncBoard(self._transport, f"/boards/{quote_segment(name)}")

    async def list_sandboxes(
        self, *, labels: Mapping[str, str] | None = None, states: Sequence[str] | None = None, page_size: int = 200
    ) -> AsyncGenerator[models.SandboxInfo, None]:
        """Yield the sandboxes that have all of labels and one of states, by task. The state "removed" selects kept files."""
        query = {"label": [f"{key}={value}" for key, value in (labels or {}).items()], "state": states, "limit": page_size}
        while True:
            page = models.SandboxList(await self._fetch_json("GET", "/sandboxes", query))
            for info in page.sandboxes:
                yield info
            if not page.next_cursor:
                return
            query["cursor"] = page.next_cursor
