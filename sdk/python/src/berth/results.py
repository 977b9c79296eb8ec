"""The results that add behaviour to the generated models."""

from binascii import a2b_base64
from dataclasses import dataclass, field
from typing import Any, Literal

from berth import models


@dataclass(frozen=True, slots=True)
class Chunk:
    """A part of a command's or a job's output. A job's log has both streams as stdout."""

    stream: Literal["stdout", "stderr"]
    data: bytes
    _text: str | None = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """data as UTF-8, with U+FFFD for invalid bytes."""
        return self.data.decode(errors="replace") if self._text is None else self._text


class Result(models.ResultFields):
    """The outcome of a command. `stdout` and `stderr` are text, with U+FFFD for invalid bytes."""

    raw_stdout: bytes
    raw_stderr: bytes

    def __init__(self, data: dict[str, Any]) -> None:
        self.raw_stdout = a2b_base64(data["stdout"])
        self.raw_stderr = a2b_base64(data["stderr"])
        super().__init__({**data, "stdout": self.raw_stdout.decode(errors="replace"), "stderr": self.raw_stderr.decode(errors="replace")})


class CodeResult(models.CodeResultFields):
    """The outcome of running code. An exception of the code is in `error`, and is not raised."""

    text: str
    """The value of the last expression as text, or "" if there is none."""

    def __init__(self, data: dict[str, Any]) -> None:
        super().__init__(data)
        self.text = next((display.text for display in self.results if display.is_main_result), "")
