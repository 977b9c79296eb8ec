"""What is particular to Python: forks, threads and event loops. internal/sdktest runs it, with `berth` on the PATH."""

import asyncio
import multiprocessing
import os
import signal
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth import AsyncSandbox, Client, ClosedError, CommandError, NoSandboxError, Sandbox
from berth._async.connection import AsyncConnection
from berth._async.transport import AsyncResponse
from berth._endpoint import Dialed


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    with Client() as client, Sandbox.open_temporary(client=client) as opened:
        yield opened


def start_child(function: Callable[[], object]) -> multiprocessing.process.BaseProcess:
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    return child


def get_server_pid(client: Client) -> int:
    return client._transport.endpoint._server.process.pid


def test_forked_children_use_their_own_connections(sandbox: Sandbox) -> None:
    def run_commands() -> None:
        for index in range(50):
            assert sandbox.run(f"echo {os.getpid()} {index}").stdout == f"{os.getpid()} {index}\n"

    children = [start_child(run_commands) for _ in range(3)]
    run_commands()
    for child in children:
        child.join()
        assert child.exitcode == 0


def test_forked_child_does_not_close_what_its_parent_owns(sandbox: Sandbox) -> None:
    with sandbox.stream("echo started; until [ -e done ]; do sleep 0.01; done", shell="waiting") as stream:
        assert next(iter(stream)).text == "started\n"
        start_child(lambda: (stream.close(), sandbox.close(), sandbox.client.close())).join()
        sandbox.files.write("done", "")
        assert stream.wait().exit_code == 0


def test_forked_child_outlives_its_parents_server() -> None:
    client = Client()
    sandbox = Sandbox.open("outlived", client=client)
    is_closed = multiprocessing.get_context("fork").Event()
    child = start_child(lambda: is_closed.wait() and (sandbox.run("true", check=True), sandbox.remove(purge=True), client.close()))
    client.close()  # which would wait for ever if the child held the server's stdin
    is_closed.set()
    child.join()
    assert child.exitcode == 0


def test_killed_server_is_replaced(sandbox: Sandbox) -> None:
    server_pid = get_server_pid(sandbox.client)
    socket_path = sandbox.client._transport.endpoint._server.socket_path
    os.kill(server_pid, signal.SIGKILL)
    os.waitid(os.P_PID, server_pid, os.WEXITED | os.WNOWAIT)
    assert sandbox.run("echo hi").stdout == "hi\n"
    assert not os.path.exists(socket_path)
    sandbox.client.close()
    with pytest.raises(NoSandboxError):
        sandbox.inspect()


def test_bytes_like_data_and_undecodable_paths(sandbox: Sandbox) -> None:
    for data in (bytearray(b"a"), memoryview(b"b")):
        sandbox.files.write(os.fsdecode(b"caf\xe9"), data)
        assert sandbox.run("cat $'caf\\xe9'").raw_stdout == data


def test_another_thread_closes_a_blocked_stream(sandbox: Sandbox) -> None:
    with sandbox.stream("touch started; sleep 600") as stream, ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(stream.wait)
        while sandbox.run("test -e started", shell="other").exit_code != 0:
            time.sleep(0.01)
        stream.close()
        assert isinstance(outcome.exception(), ClosedError)
    assert sandbox.run("echo free").stdout == "free\n"


def test_async_sandbox_works_in_successive_event_loops() -> None:
    async def use_and_purge(opened: AsyncSandbox) -> None:
        async with opened, opened.fork_temporary() as fork:
            assert (await fork.run("echo hi")).stdout == "hi\n"
        with pytest.raises(NoSandboxError):
            await fork.inspect()

    asyncio.run(use_and_purge(asyncio.run(AsyncSandbox.open_temporary())))


@pytest.mark.parametrize("received_size", [2, 5, 7])
def test_cancelled_read_loses_no_part_of_a_frame(received_size: int) -> None:
    frame = b"\x01\x00\x00\x00\x04text"
    head = b"HTTP/1.1 200 OK\r\nContent-Type: application/vnd.berth.frames\r\nContent-Length: %d\r\n\r\n" % len(frame)

    async def read_twice() -> object:
        client, server = socket.socketpair()
        with server, AsyncResponse(AsyncConnection(Dialed(client, "")), deque()) as response:
            server.sendall(head + frame[:received_size])
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0):
                    await response.read_event()
            server.sendall(frame[received_size:])
            return await response.read_event()

    assert asyncio.run(read_twice()) == ("stdout", b"text")


def run_failing_command() -> None:
    with Client() as client, Sandbox.open_temporary(client=client) as opened:
        opened.run("echo reason >&2; exit 3", check=True)


def test_error_crosses_a_process_pool() -> None:
    with multiprocessing.get_context("fork").Pool(1) as pool, pytest.raises(CommandError, match="code 3: reason") as caught:
        pool.apply(run_failing_command)
    assert caught.value.result.raw_stderr == b"reason\n"
