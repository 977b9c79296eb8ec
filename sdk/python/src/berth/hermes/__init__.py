"""A plugin for Hermes Agent that adds `terminal.backend: berth`. Only Hermes can import its submodules."""

from typing import Any


def register(ctx: Any, executable: str = "berth") -> None:
    """Add the backend to Hermes, whose plugin context is ctx. executable is the `berth` program."""
    from .provider import BerthProvider

    ctx.register_terminal_environment_provider(BerthProvider(ctx.get_config, executable))
