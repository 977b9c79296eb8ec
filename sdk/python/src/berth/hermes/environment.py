"""Hermes' commands in one sandbox. Hermes' base class tracks the directory and the exports, and enforces timeouts and interrupts."""

import os
import shlex
import threading
from collections.abc import Callable
from typing import Any

from tools.environments.base import BaseEnvironment  # type: ignore[import-not-found]
from tools.environments.file_sync import FileSyncManager, iter_sync_files  # type: ignore[import-not-found]
from tools.environments.remote_common import resolve_passthrough_env  # type: ignore[import-not-found]

from berth import CommandStream, NoSandboxError, Sandbox

DEFAULT_CWD = "/workspace"
# Commands on these backends are not confined, and have a real user's home directory.
UNISOLATED_BACKENDS = ("local", "ssh")
_SHELL = "hermes"
_EXIT_BERTH_FAILED = 125
_EXIT_INTERRUPTED = 130
# Hermes sleeps between two polls. Blocking in poll for this long returns a quick command's result without that delay.
_POLL_SECONDS = 0.02


class CommandProcess:
    """A running command, with the part of subprocess.Popen that Hermes uses. It raises nothing, since Hermes would repeat the command."""

    def __init__(self, stream: CommandStream, add_notices: Callable[[list[str]], None], is_removed: threading.Event) -> None:
        read_descriptor, write_descriptor = os.pipe()
        self.stdout = open(read_descriptor, encoding="utf-8", errors="replace")  # noqa: SIM115
        self.returncode: int | None = None
        self._stream = stream
        self._add_notices = add_notices
        self._is_removed = is_removed
        self._is_killed = False
        self._finished = threading.Event()
        threading.Thread(target=self._run, args=(write_descriptor,), daemon=True).start()

    def _run(self, write_descriptor: int) -> None:
        returncode = _EXIT_BERTH_FAILED
        try:
            with open(write_descriptor, "wb") as pipe:
                try:
                    with self._stream as stream:
                        for chunk in stream:
                            pipe.write(chunk.data)
                            pipe.flush()
                        result = stream.wait()
                    returncode = result.exit_code
                    self._add_notices(result.notices)
                except NoSandboxError:
                    self._is_removed.set()
                    pipe.write(b"\nberth: the sandbox was removed; the next command runs in a new one\n")
                except Exception as error:
                    if self._is_killed:
                        returncode = _EXIT_INTERRUPTED
                    else:
                        pipe.write(f"\nberth: {error}\n".encode(errors="replace"))
        except BrokenPipeError:
            pass  # Hermes has stopped reading
        finally:
            self.returncode = returncode
            self._finished.set()

    def poll(self) -> int | None:
        return self.wait(_POLL_SECONDS)

    def wait(self, timeout: float | None = None) -> int | None:
        self._finished.wait(timeout)
        return self.returncode

    def kill(self) -> None:
        """End the command, and every process that it has started."""
        self._is_killed = True
        self._stream.close()


class BerthEnvironment(BaseEnvironment):  # type: ignore[misc]
    """The sandbox from open_sandbox. forwarded_names are the variables that Hermes passes to each command, beside those of skills."""

    _stdin_mode = "payload"
    _passwordless_sudo_probe_supported = True
    _profile_scoped_passthrough = True
    # Without this, Hermes would delete a temporary sandbox after each turn.
    _session_scoped = True

    def __init__(
        self, open_sandbox: Callable[[], Sandbox], cwd: str, timeout: int, *, is_persistent: bool, forwarded_names: list[str]
    ) -> None:
        self._open_sandbox = open_sandbox
        self._is_removed = threading.Event()
        self._is_closed = False
        self._reopen_lock = threading.Lock()
        self._forwarded_names = forwarded_names
        self._notices: list[str] = []
        self._notices_lock = threading.Lock()
        self._persistent = is_persistent
        self.cleanup_stops_processes = not is_persistent
        self._attach_sandbox()
        super().__init__(cwd=self._resolve_cwd(cwd or DEFAULT_CWD), timeout=timeout)
        self.init_session()

    def _attach_sandbox(self) -> None:
        sandbox = self._open_sandbox()
        # The local and ssh backends have their workspace elsewhere.
        probe = sandbox.run(f"bash -c 'cd {DEFAULT_CWD} 2>/dev/null; pwd; echo ~'", shell=_SHELL)
        if probe.exit_code != 0:
            sandbox.close()
            raise RuntimeError(f"Hermes needs bash in the sandbox {sandbox.task}: {probe.stderr.strip()}")
        self._add_notices(probe.notices)
        self._workspace, home = probe.stdout.splitlines()
        # Skills, their credential files and cached media go one way. A real home directory may be Hermes' own, so it gets none.
        self._file_sync = FileSyncManager(
            get_files_fn=lambda: [] if sandbox.info.backend in UNISOLATED_BACKENDS else iter_sync_files(f"{home}/.hermes"),
            upload_fn=sandbox.files.upload,
            delete_fn=lambda paths: sandbox.run("xargs -0 rm -f", stdin="\0".join(paths), shell=_SHELL, check=True),
        )
        self._sandbox = sandbox

    def _resolve_cwd(self, cwd: str) -> str:
        return self._workspace if cwd == DEFAULT_CWD else cwd

    def _before_execute(self) -> None:
        with self._reopen_lock:
            if self._is_removed.is_set() and not self._is_closed:
                self._attach_sandbox()
                self._is_removed.clear()
                # Hermes starts each command in its last directory, and fails if a purge has deleted that.
                self._sandbox.run(f"mkdir -p -- {shlex.quote(self.cwd)}", shell=_SHELL)
                self.init_session()
        self._file_sync.sync()

    def _additional_profile_scoped_passthrough_names(self) -> list[str]:
        return self._forwarded_names

    def _add_notices(self, notices: list[str]) -> None:
        with self._notices_lock:
            # Each command runs in a bash of its own, so it loses nothing in a copy of Berth's shell.
            self._notices += [notice for notice in notices if notice not in self._notices and not notice.startswith("the shell was busy")]

    def _run_bash(self, cmd_string: str, *, login: bool = False, timeout: int = 120, stdin_data: str | None = None) -> CommandProcess:
        """Start cmd_string. Berth's shell has read the login files already, and Hermes enforces the timeout."""
        env, _ = resolve_passthrough_env(self._forwarded_names)
        command = f"bash -c {shlex.quote(cmd_string)}"
        stream = self._sandbox.stream(command, stdin=stdin_data, shell=_SHELL, env=env or None, merge_stderr=True, timeout_seconds=0)
        return CommandProcess(stream, self._add_notices, self._is_removed)

    def execute(self, command: str, cwd: str = "", **options: Any) -> dict[str, Any]:
        """Run command. Only the terminal tool sets bounded_capture and gets Berth's notices, since the file tools parse the output."""
        result: dict[str, Any] = super().execute(command, self._resolve_cwd(cwd), **options)
        if options.get("bounded_capture") and "output" in result:
            with self._notices_lock:
                result["output"] += "".join(f"\n[berth: {notice}]" for notice in self._notices)
                self._notices.clear()
        return result

    def cleanup(self) -> None:
        """Purge a temporary sandbox. A persistent one keeps running, with its background processes."""
        self._is_closed = True
        self._sandbox.close()
