"""The streamed form of running code."""

from collections.abc import Callable
from typing import Any

from berth import models
from berth.results import CodeResult

from .transport import AsyncResponse

TextCallback = Callable[[str], object]
DisplayCallback = Callable[[models.CodeDisplay], object]


async def collect_code_events(
    response: AsyncResponse, on_stdout: TextCallback | None, on_stderr: TextCallback | None, on_result: DisplayCallback | None
) -> CodeResult:
    """Pass each event to its callback, and return a result that has them all."""
    texts: dict[str, list[str]] = {"stdout": [], "stderr": []}
    displays: list[dict[str, Any]] = []
    while True:
        event = await response.read_required_event()
        if event.name == "exit":
            return CodeResult({**event.data, "stdout": "".join(texts["stdout"]), "stderr": "".join(texts["stderr"]), "results": displays})
        if event.name == "result":
            displays.append(event.data)
            if on_result:
                on_result(models.CodeDisplay(event.data))
            continue
        texts[event.name].append(event.data["text"])
        if on_text := (on_stdout if event.name == "stdout" else on_stderr):
            on_text(event.data["text"])
