"""The description of the backend, and the choice of a sandbox for each of Hermes' tasks."""

import functools
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agent.terminal_env_provider import TerminalEnvironmentProvider  # type: ignore[import-not-found]
from hermes_constants import get_hermes_home  # type: ignore[import-not-found]

from berth import Client, Sandbox

from .environment import DEFAULT_CWD, UNISOLATED_BACKENDS, BerthEnvironment

# For each key of Hermes' container_config: the option of Sandbox.open, and Hermes' default, which leaves Berth's profile in effect.
_OPTIONS_BY_KEY: dict[str, tuple[str, object]] = {
    "container_cpu": ("cpu", 1),
    "container_memory": ("memory_mb", 5120),
    "container_disk": ("disk_mb", 51200),
    "docker_env": ("env", {}),
    "docker_volumes": ("volumes", []),
}
# Hermes gives a plugin a new task id for each conversation, with a prefix if one gateway serves several profiles, and another for
# the probe that describes the backend in its prompt. Any other id, such as that of a benchmark's rollout, requests its own sandbox.
_SHARED_TASK_ID = re.compile(r"((default|profile:[^:]+|home:.+):)?session:.*|prompt-backend-probe", re.DOTALL)


def build_task(task_id: str, is_persistent: bool) -> str:
    """Return the Berth task for one of Hermes' tasks. No two Hermes profiles share one.

    A profile's conversations share one persistent sandbox, as on Hermes' Docker backend. Otherwise each would leave one running.
    """
    if is_persistent and _SHARED_TASK_ID.fullmatch(task_id):
        task_id = "default"
    home = Path(get_hermes_home()).resolve()
    if home == (Path.home() / ".hermes").resolve():
        return f"hermes:{task_id}"
    return f"hermes-{home.name}-{hashlib.sha256(os.fsencode(home)).hexdigest()[:6]}:{task_id}"


def build_options(container_config: dict[str, Any]) -> dict[str, Any]:
    """Return the options of Sandbox.open for the settings that the user has changed in Hermes."""
    options = {
        name: container_config[key] for key, (name, default) in _OPTIONS_BY_KEY.items() if container_config.get(key, default) != default
    }
    if container_config.get("docker_network") is False:
        options["network"] = "none"
    if options.get("env"):
        options["env"] = {name: str(value) for name, value in options["env"].items()}
    return options


class BerthProvider(TerminalEnvironmentProvider):  # type: ignore[misc]
    """Opens a sandbox for each task. get_setting reads plugins.entries.berth.settings."""

    name = "berth"
    display_name = "Berth"
    description = "Run commands in a persistent Berth sandbox."
    env_description = "a Berth sandbox (Linux)"
    default_cwd = DEFAULT_CWD
    cache_path_base = "~/.hermes"
    strip_env_keys = frozenset({"BERTH_API_KEY"})
    session_isolated_when_nonpersistent = True

    def __init__(self, get_setting: Callable[[str], Any], executable: str) -> None:
        self._get_setting = get_setting
        self._executable = executable
        self._lock = threading.Lock()
        self._clients: dict[str | None, Client] = {}
        self._is_isolated: bool | None = None

    @property
    def skip_container_guards(self) -> bool:
        """Hermes asks before a dangerous command, unless no sandbox that it has opened can write to the host."""
        return self._is_isolated is True

    def _find_executable(self) -> str | None:
        return shutil.which(self._executable) or shutil.which("berth")

    def is_available(self) -> bool:
        return bool(os.environ.get("BERTH_API_URL") or self._find_executable())

    def setup_instructions(self) -> list[str]:
        return ["Put `berth` on the PATH, or set BERTH_API_URL and BERTH_API_KEY.", "`berth config` sets the image and the network."]

    def _get_client(self) -> Client:
        profile = self._get_setting("profile") or None
        with self._lock:
            if profile not in self._clients:
                # Berth would read these as its own settings, and TERMINAL_ENV=berth is not one of its backends.
                env = {name: value for name, value in os.environ.items() if not name.startswith(("TERMINAL_", "HERMES_"))}
                self._clients[profile] = Client(profile=profile, executable=self._find_executable() or "berth", env=env)
            return self._clients[profile]

    def create_environment(
        self,
        *,
        cwd: str,
        timeout: int,
        task_id: str = "default",
        image: str | None = None,
        container_config: dict[str, Any] | None = None,
        **_: Any,
    ) -> BerthEnvironment:
        config = container_config or {}
        options = {**build_options(config), **(self._get_setting("sandbox") or {})}
        if options.get("network", "") is None:  # `hermes config set` stores the word none as null
            options["network"] = "none"
        if image:
            options["image"] = image
        is_persistent = bool(config.get("container_persistent", True))
        open_sandbox = functools.partial(self._open_sandbox, build_task(task_id, is_persistent), options, is_persistent)
        forwarded_names = config.get("docker_forward_env") or []
        return BerthEnvironment(open_sandbox, cwd, timeout, is_persistent=is_persistent, forwarded_names=forwarded_names)

    def _open_sandbox(self, task: str, options: dict[str, Any], is_persistent: bool) -> Sandbox:
        if is_persistent:
            sandbox = Sandbox.open(task, client=self._get_client(), **options)
        else:
            sandbox = Sandbox.open_temporary(prefix=task, client=self._get_client(), **options)
        info = sandbox.info
        can_write_host = bool(info.mount and not info.copied) or any(not volume.endswith(":ro") for volume in info.volumes or ())
        with self._lock:
            self._is_isolated = self._is_isolated is not False and info.backend not in UNISOLATED_BACKENDS and not can_write_host
        return sandbox
