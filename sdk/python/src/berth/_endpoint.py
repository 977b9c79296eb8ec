"""The servers to which a client connects: one at a URL, or a private `berth serve`. Every function here may block."""

import json
import os
import secrets
import socket
import ssl
import subprocess
import tempfile
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from berth.errors import create_error

API_PREFIX = "/api/v1"
_CONNECT_TIMEOUT_SECONDS = 30
# A killed server refuses connections before its process has exited.
_EXIT_TIMEOUT_SECONDS = 5
_MAX_SOCKET_PATH_BYTES = 103  # on macOS; Linux allows 107


class Dialed(NamedTuple):
    """A connected socket, and the headers that each request on it must have."""

    sock: socket.socket
    headers: str


def _format_headers(host: str, api_key: str) -> str:
    return f"Host: {host}\r\nAuthorization: Bearer {api_key}\r\n"


def _connect_unix(path: str) -> socket.socket:
    sock = socket.socket(socket.AF_UNIX)
    try:
        sock.settimeout(None)  # with a timeout, a full backlog fails with EAGAIN
        sock.connect(path)
    except BaseException:
        sock.close()
        raise
    return sock


class RemoteEndpoint:
    """A server that runs independently of the client."""

    def __init__(self, url: str, api_key: str) -> None:
        parts = urlsplit(url.strip())
        api_key = api_key.strip()
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username:
            raise create_error("invalid", "url (BERTH_API_URL) must have the form http://HOST:PORT or https://HOST")
        if not api_key or not api_key.isprintable():
            raise create_error("invalid", f"api_key (BERTH_API_KEY) must be the key of {url}, on one line")
        self.description = parts.geturl()
        self.path_prefix = parts.path.rstrip("/").removesuffix(API_PREFIX) + API_PREFIX
        self._address = (parts.hostname, parts.port or (443 if parts.scheme == "https" else 80))
        self._headers = _format_headers(parts.netloc, api_key)
        self._tls_context = ssl.create_default_context() if parts.scheme == "https" else None

    def dial(self) -> Dialed:
        sock = socket.create_connection(self._address, _CONNECT_TIMEOUT_SECONDS)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if self._tls_context:
            sock = self._tls_context.wrap_socket(sock, server_hostname=self._address[0])
        return Dialed(sock, self._headers)

    def close(self) -> None:
        """Do nothing, since the server is not the client's."""


# A fork holds this lock too, so that no child inherits the stdin of a server that is not yet in _servers.
_servers_lock = threading.RLock()
_servers: weakref.WeakSet["_Server"] = weakref.WeakSet()


def _stop_process(process: subprocess.Popen[bytes], socket_path: str) -> None:
    if process.stdin:
        process.stdin.close()
    process.wait()
    if process.returncode < 0:  # a killed server leaves its socket
        with suppress(FileNotFoundError):
            os.unlink(socket_path)


class _Server:
    """A `berth serve` process. It purges its temporary sandboxes and exits when its stdin closes, as after a SIGKILL of the client."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None) -> None:
        name = f"berth-{secrets.token_hex(8)}.sock"
        self.socket_path = os.path.join(tempfile.gettempdir(), name)
        if len(os.fsencode(self.socket_path)) > _MAX_SOCKET_PATH_BYTES:
            self.socket_path = os.path.join("/tmp", name)
        self.is_inherited = False
        # Neither a signal to the client's process group nor a closed stderr pipe may interrupt the server's cleanup.
        with tempfile.TemporaryFile() as log:
            try:
                self.process = subprocess.Popen(
                    [*command, "--socket", self.socket_path],
                    bufsize=0,
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    start_new_session=True,  # so that Ctrl-C does not reach the server
                )
            except OSError as error:
                message = f"cannot run {command[0]}: {error.strerror}; install Berth on the PATH, or set BERTH_API_URL"
                raise create_error("unavailable", message) from error
            self.stop = weakref.finalize(self, _stop_process, self.process, self.socket_path)
            _servers.add(self)
            assert self.process.stdout
            with self.process.stdout as stdout:
                ready_line = stdout.readline()
            if not ready_line:
                self.stop()
                log.seek(0)
                raise create_error("unavailable", f"`{' '.join(command)}` failed: {log.read().decode(errors='replace').strip()}")
        self.headers = _format_headers("localhost", json.loads(ready_line)["api_key"])

    def wait_for_exit(self) -> bool:
        """Report whether the process exits within _EXIT_TIMEOUT_SECONDS."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_TIMEOUT_SECONDS)
        return self.process.returncode is not None

    def disown(self) -> None:
        """Close a forked child's copy of stdin, so that the server's lifetime is its parent's."""
        self.is_inherited = True
        self.process.returncode = 0  # there is nothing to wait for
        self.stop()


def _disown_servers() -> None:
    global _servers_lock
    _servers_lock = threading.RLock()
    for server in _servers:
        server.disown()


os.register_at_fork(
    before=lambda: _servers_lock.acquire(),
    after_in_parent=lambda: _servers_lock.release(),
    after_in_child=_disown_servers,
)


class PrivateEndpoint:
    """A server that starts at the first request, and again if it has exited. A forked child uses its parent's while that runs."""

    description = "a private server"
    path_prefix = API_PREFIX

    def __init__(self, executable: str | os.PathLike[str], profile: str | None, env: Mapping[str, str] | None) -> None:
        self._env = env
        self._command = [os.fspath(executable), "serve", *(["--profile", profile] if profile else [])]
        self._server: _Server | None = None

    def dial(self) -> Dialed:
        with _servers_lock:
            server = self._server
            if server and (server.is_inherited or server.process.poll() is None):
                try:
                    return Dialed(_connect_unix(server.socket_path), server.headers)
                except (FileNotFoundError, ConnectionRefusedError):
                    if not server.wait_for_exit():
                        raise
            if server:
                server.stop()
            self._server = _Server(self._command, self._env)
            return Dialed(_connect_unix(self._server.socket_path), self._server.headers)

    def close(self) -> None:
        """Stop the server, and wait until it has purged its temporary sandboxes."""
        with _servers_lock:
            server = self._server
            self._server = None
        if server:
            server.stop()
