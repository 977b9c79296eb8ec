"""For each line of stdin, times that many warm commands, and prints their durations in nanoseconds. The argument is sync or async."""

import asyncio
import sys
import time

from berth import AsyncSandbox, Sandbox


def measure_sync() -> None:
    sandbox = Sandbox.open()
    for line in sys.stdin:
        durations = []
        for _ in range(int(line)):
            start = time.perf_counter_ns()
            assert sandbox.run("echo hi").stdout == "hi\n"
            durations.append(time.perf_counter_ns() - start)
        print(durations, flush=True)


async def measure_async() -> None:
    sandbox = await AsyncSandbox.open()
    for line in sys.stdin:
        durations = []
        for _ in range(int(line)):
            start = time.perf_counter_ns()
            assert (await sandbox.run("echo hi")).stdout == "hi\n"
            durations.append(time.perf_counter_ns() - start)
        print(durations, flush=True)


if sys.argv[1] == "async":
    asyncio.run(measure_async())
else:
    measure_sync()
