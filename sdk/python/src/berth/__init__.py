"""Persistent sandboxes for AI agents.

>>> with Sandbox.open(task="api") as sandbox:
...     print(sandbox.run("echo hi").stdout)
"""

from berth import models, options
from berth._async.client import AsyncClient
from berth._async.events import AsyncSubscription
from berth._async.files import AsyncFiles
from berth._async.images import AsyncImages
from berth._async.jobs import AsyncJob, AsyncJobs
from berth._async.ports import AsyncPorts, AsyncTunnel
from berth._async.routes import AsyncBoard, AsyncContexts, AsyncNetwork, AsyncProject, AsyncSnapshots
from berth._async.sandbox import AsyncSandbox
from berth._async.stream import AsyncCommandStream
from berth._async.terminal import AsyncTerminal
from berth._sync.client import Client
from berth._sync.events import Subscription
from berth._sync.files import Files
from berth._sync.images import Images
from berth._sync.jobs import Job, Jobs
from berth._sync.ports import Ports, Tunnel
from berth._sync.routes import Board, Contexts, Network, Project, Snapshots
from berth._sync.sandbox import Sandbox
from berth._sync.stream import CommandStream
from berth._sync.terminal import Terminal
from berth.errors import (
    AuthenticationError,
    BerthError,
    BuildError,
    ClosedError,
    CommandError,
    ConflictError,
    ConnectionLostError,
    DeniedError,
    InvalidError,
    MergeConflictError,
    NoSandboxError,
    NotFoundError,
    PausedError,
    SandboxLimitError,
    TooLargeError,
    UnavailableError,
    UnsupportedError,
)
from berth.results import Chunk, CodeResult, Result

__all__ = [
    "AsyncBoard",
    "AsyncClient",
    "AsyncCommandStream",
    "AsyncContexts",
    "AsyncFiles",
    "AsyncImages",
    "AsyncJob",
    "AsyncJobs",
    "AsyncNetwork",
    "AsyncPorts",
    "AsyncProject",
    "AsyncSandbox",
    "AsyncSnapshots",
    "AsyncSubscription",
    "AsyncTerminal",
    "AsyncTunnel",
    "AuthenticationError",
    "BerthError",
    "Board",
    "BuildError",
    "Chunk",
    "Client",
    "ClosedError",
    "CodeResult",
    "CommandError",
    "CommandStream",
    "ConflictError",
    "ConnectionLostError",
    "Contexts",
    "DeniedError",
    "Files",
    "Images",
    "InvalidError",
    "Job",
    "Jobs",
    "MergeConflictError",
    "Network",
    "NoSandboxError",
    "NotFoundError",
    "PausedError",
    "Ports",
    "Project",
    "Result",
    "Sandbox",
    "SandboxLimitError",
    "Snapshots",
    "Subscription",
    "Terminal",
    "TooLargeError",
    "Tunnel",
    "UnavailableError",
    "UnsupportedError",
    "models",
    "options",
]
