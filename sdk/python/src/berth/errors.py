"""The exceptions of the SDK."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from berth.results import Result


class BerthError(Exception):
    """The base of the SDK's exceptions. `code` is the API's error code, and `status` the HTTP status if there was one."""

    def __init__(self, message: str, code: str = "failed", status: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.status = status


class InvalidError(BerthError):
    """A parameter is malformed, or the backend cannot apply a setting."""


class AuthenticationError(BerthError):
    """The server rejected the API key."""


class DeniedError(BerthError):
    """File permissions or the profile's policy forbid the request."""


class NotFoundError(BerthError):
    """The file, job, snapshot, image or task does not exist."""


class NoSandboxError(NotFoundError):
    """The sandbox does not exist, or its TTL has expired."""


class ConflictError(BerthError):
    """The request conflicts with the current state: a name is in use, or an edit does not match exactly once."""


class MergeConflictError(ConflictError):
    """An apply, sync or merge has conflicts, and changed nothing."""


class PausedError(ConflictError):
    """The sandbox is paused."""


class TooLargeError(BerthError):
    """The request exceeds a size limit, or the disk is full."""


class SandboxLimitError(BerthError):
    """The profile has its maximum number of sandboxes. The request can be retried."""


class BuildError(BerthError):
    """A step of an image build failed."""


class UnsupportedError(BerthError):
    """The backend does not support the request."""


class UnavailableError(BerthError):
    """The server or the backend's engine is not available."""


class ConnectionLostError(BerthError):
    """The connection ended before the response. The request may have taken effect, and was not repeated."""


class ClosedError(BerthError):
    """The stream or terminal was closed by the caller before it ended."""


class CommandError(BerthError):
    """A command that ran with `check=True` has a non-zero exit code."""

    def __init__(self, result: Result) -> None:
        summary = "the command timed out" if result.timed_out else f"the command exited with code {result.exit_code}"
        output = (result.stderr or result.stdout).strip()[-2000:]
        super().__init__(f"{summary}: {output}" if output else summary, "command_failed")
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return CommandError, (self.result,)


_CLASS_BY_CODE: dict[str, type[BerthError]] = {
    "invalid": InvalidError,
    "setting": InvalidError,
    "unauthorized": AuthenticationError,
    "denied": DeniedError,
    "not_found": NotFoundError,
    "no_sandbox": NoSandboxError,
    "exists": ConflictError,
    "conflict": ConflictError,
    "drift": ConflictError,
    "no_match": ConflictError,
    "ambiguous": ConflictError,
    "masked": ConflictError,
    "merge_conflict": MergeConflictError,
    "paused": PausedError,
    "too_large": TooLargeError,
    "sandbox_limit": SandboxLimitError,
    "build_failed": BuildError,
    "unsupported": UnsupportedError,
    "unavailable": UnavailableError,
    "connection_lost": ConnectionLostError,
    "closed": ClosedError,
}


def create_error(code: str, message: str, status: int | None = None) -> BerthError:
    """Return an exception of the class that represents code."""
    return _CLASS_BY_CODE.get(code, BerthError)(message, code, status)
