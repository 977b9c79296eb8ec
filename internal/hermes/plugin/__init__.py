"""Berth's terminal backend for Hermes Agent. `berth hermes install` writes this directory, and replaces it."""

import sys
from pathlib import Path
from typing import Any

_DIRECTORY = Path(__file__).resolve().parent


def register(ctx: Any) -> None:
    # lib has the SDK of the berth program that installed the plugin. One that is installed in Hermes' environment takes precedence.
    sys.path.append(str(_DIRECTORY / "lib"))
    from berth import hermes

    hermes.register(ctx, (_DIRECTORY / "executable").read_text())
