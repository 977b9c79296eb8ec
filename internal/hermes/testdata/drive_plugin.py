"""Drive the plugin that is installed in HERMES_HOME against real sandboxes, with minimal stand-ins for the Hermes modules."""

import importlib.util
import os
import shlex
import subprocess
import sys
import types
from pathlib import Path
from typing import Any

HERMES_HOME = Path(os.environ["HERMES_HOME"])


class BaseEnvironment:
    """The part of Hermes' base class that calls a backend."""

    _before_execute: Any
    _run_bash: Any

    def __init__(self, cwd: str, timeout: int) -> None:
        self.cwd = cwd
        self.timeout = timeout

    def init_session(self) -> None:
        pass

    def execute(self, command: str, cwd: str = "", *, stdin_data: str | None = None, **_: Any) -> dict[str, Any]:
        self._before_execute()
        process = self._run_bash(f"cd {shlex.quote(cwd or self.cwd)} || exit 126\n{command}", stdin_data=stdin_data)
        with process.stdout:
            return {"output": process.stdout.read(), "returncode": process.wait()}


class FileSyncManager:
    def __init__(self, get_files_fn: Any, upload_fn: Any, delete_fn: Any) -> None:
        self.pending_files = get_files_fn()
        self.upload_file = upload_fn

    def sync(self) -> None:
        while self.pending_files:
            self.upload_file(*self.pending_files.pop())


def load_provider() -> Any:
    stand_ins: dict[str, dict[str, Any]] = {
        "agent.terminal_env_provider": {"TerminalEnvironmentProvider": object},
        "hermes_constants": {"get_hermes_home": lambda: HERMES_HOME},
        "tools.environments.base": {"BaseEnvironment": BaseEnvironment},
        "tools.environments.file_sync": {
            "FileSyncManager": FileSyncManager,
            "iter_sync_files": lambda base: [(HERMES_HOME / "plugins/berth/plugin.yaml", f"{base}/skills/file")],
        },
        "tools.environments.remote_common": {"resolve_passthrough_env": lambda names: ({name: os.environ[name] for name in names}, set())},
    }
    for name, members in stand_ins.items():
        sys.modules[name] = types.ModuleType(name)
        vars(sys.modules[name]).update(members)
    spec = importlib.util.spec_from_file_location("plugin", HERMES_HOME / "plugins/berth/__init__.py")
    assert spec and spec.loader
    plugin = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(plugin)
    providers: list[Any] = []
    plugin.register(types.SimpleNamespace(get_config=lambda _: None, register_terminal_environment_provider=providers.append))
    return providers[0]


def check_equal(got: object, expected: object) -> None:
    assert got == expected, f"got {got!r:.500}, expected {expected!r:.500}"


def list_sandboxes() -> str:
    executable = (HERMES_HOME / "plugins/berth/executable").read_text()
    return subprocess.check_output([executable, "ls"], text=True, env={**os.environ, "TERMINAL_ENV": "native"})


os.environ.update(TERMINAL_ENV="berth", FORWARDED="value")  # as Hermes sets them
provider = load_provider()
check_equal((provider.is_available(), provider.skip_container_guards), (True, False))
config = {"container_cpu": 1, "container_memory": 300, "docker_network": False, "docker_forward_env": ["FORWARDED"]}
environment = provider.create_environment(cwd="/workspace", timeout=60, image="", container_config=config, unknown=1)
check_equal(provider.skip_container_guards, True)
check_equal((environment._sandbox.info.network, environment._sandbox.info.limits.memory_mb), ("none", 300))
check_equal(environment.execute("echo $FORWARDED; echo error >&2; exit 3"), {"output": "value\nerror\n", "returncode": 3})

check_equal(environment.execute("head -1 ~/.hermes/skills/file")["output"], "name: berth\n")

content = "é\n" * 2_000_000
check_equal(environment.execute("cat >file", stdin_data=content)["returncode"], 0)
check_equal(environment.execute("cat file")["output"], content)

process = environment._run_bash("echo started; sleep 600")
check_equal((process.stdout.readline(), process.poll()), ("started\n", None))
check_equal(environment.execute("echo concurrent", bounded_capture=True)["output"], "concurrent\n")
process.kill()
check_equal(process.wait(), 130)
check_equal(environment.execute("while pgrep -x sleep >/dev/null; do :; done")["returncode"], 0)

# A notice reaches only the terminal tool.
environment._sandbox.stop()
check_equal(environment.execute("echo hi")["output"], "hi\n")
assert "[berth: " in environment.execute("true", bounded_capture=True)["output"]

environment.execute("nohup sleep 600 >/dev/null 2>&1 & echo $! >pid")
environment.cleanup()
reopened = provider.create_environment(cwd="/workspace", timeout=60, container_config=config)
check_equal((reopened.execute("kill -0 $(cat pid)")["returncode"], reopened.cleanup_stops_processes), (0, False))

# These are the task ids of two conversations and of the prompt's probe. A rollout with its own id gets its own sandbox.
for task_id in ("session:agent:main:local:dm:local-1f05", "profile:work:session:agent:work:local:dm:local-77c2", "prompt-backend-probe"):
    conversation = provider.create_environment(cwd="/workspace", timeout=60, task_id=task_id, container_config=config)
    check_equal(conversation._sandbox.task, reopened._sandbox.task)
    conversation.cleanup()
rollout = provider.create_environment(cwd="/workspace", timeout=60, task_id="rollout-1", container_config=config)
check_equal((rollout.execute("ls")["output"], reopened.execute("kill -0 $(cat pid)")["returncode"]), ("", 0))
rollout.cleanup()

reopened.cwd = "/workspace/purged"
reopened._sandbox.remove(purge=True)
check_equal(reopened.execute("true")["returncode"], 125)
check_equal(reopened.execute("pwd"), {"output": "/workspace/purged\n", "returncode": 0})

temporary = provider.create_environment(cwd="/workspace", timeout=60, task_id="once", container_config={"container_persistent": False})
check_equal((temporary.execute("ls")["output"], ":once-" in list_sandboxes()), ("", True))
temporary.cleanup()
check_equal(":once-" in list_sandboxes(), False)
failure = temporary.execute("true")  # this must not raise
check_equal((failure["returncode"], "berth: " in failure["output"]), (125, True))

volume_config = {"container_persistent": False, "docker_volumes": [f"{HERMES_HOME}:/mnt/host"]}
provider.create_environment(cwd="/workspace", timeout=60, container_config=volume_config).cleanup()
check_equal(provider.skip_container_guards, False)
