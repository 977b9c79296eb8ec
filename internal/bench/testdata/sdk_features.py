"""For each line of stdin, which is a JSON list of an operation's name and arguments, runs it and prints one line."""

import json
import sys
from collections.abc import Callable

from berth import Client, Sandbox

client = Client.get_default()
info = next(info for info in client.list_sandboxes() if info.task == "default")
sandbox = Sandbox.find(info.task, mount=info.mount)


def stream_cell(code: str) -> int:
    result = sandbox.run_code(code, on_stdout=len)
    return len(result.stdout) + sum(len(display.html or "") for display in result.results)


def fetch_file(path: str) -> int:
    with sandbox.ports.connect(8000) as tunnel:
        tunnel.write(f"GET /{path} HTTP/1.0\r\n\r\n")
        return sum(len(data) for data in tunnel)


operations: dict[str, Callable[..., object]] = {
    "connect": lambda: sandbox.task,
    "upload": sandbox.files.upload,
    "download": sandbox.files.download,
    "search": lambda path, pattern: sandbox.files.search(pattern, path=path),
    "stream": lambda command, shell: sum(len(chunk.data) for chunk in sandbox.stream(command, shell=shell)),
    "terminal": lambda command: sum(len(data) for data in sandbox.open_terminal(command=command)),
    "fetch": fetch_file,
    "streamCell": stream_cell,
    "runCell": lambda code: sandbox.run_code(code).text,
    "diff": lambda _: len(sandbox.project.diff()),
    "apply": lambda _: len(sandbox.project.apply().changes),
    "sync": lambda _: len(sandbox.project.sync().changes),
    "saveSnapshot": sandbox.snapshots.save,
    "listSnapshots": lambda: [snapshot.name for snapshot in sandbox.snapshots.list()],
    "restore": sandbox.snapshots.restore,
    "forkMany": lambda count: sandbox.fork_many("try", int(count), labels={"role": "try"}),
    "listForks": lambda: [info.task for info in client.list_sandboxes(labels={"role": "try"})],
    "deny": lambda *entries: sandbox.network.deny(entries),
    "startService": lambda command: sandbox.jobs.start(command, restart=True),
    "importImage": lambda path: client.images.import_archive(path, "imported").name,
    "buildImage": lambda path: client.images.build("built", path).name,
    "listImages": lambda: [image.name for image in client.images.list()],
}

for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(operations[name](*arguments), flush=True)
