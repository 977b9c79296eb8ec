"""Prepare an environment once, and run many attempts in forks of it. docs/evaluation.md explains it.

cd PROJECT && python evaluate.py [--attempts 200] [--concurrency 8] >results.jsonl
"""

import argparse
import asyncio
import json
import sys

from berth import AsyncClient, AsyncSandbox

# Install dependencies here. This installs the checker outside the project, so that no diff has it.
PREPARE = """echo '[ "$(sh solution.sh 5)" = 15 ]' >~/check.sh"""
CHECK = "sh ~/check.sh"
# The TTL removes the sandboxes even if the server is killed together with this program. Forks inherit it.
TTL_SECONDS = 6 * 3600


async def run_agent(sandbox: AsyncSandbox, attempt: int) -> None:
    """Replace this with an agent. It should write a script that triples its argument, which only attempt 3 does."""
    await sandbox.run("echo 'echo $(($1 * '$ATTEMPT'))' >>solution.sh", env={"ATTEMPT": str(attempt)}, check=True)


async def run_attempt(base: AsyncSandbox, attempt: int, semaphore: asyncio.Semaphore) -> bool:
    async with semaphore, base.fork_temporary(snapshot="prepared") as fork:
        await run_agent(fork, attempt)
        check = await fork.run(CHECK, timeout_seconds=60)
        diff = await fork.project.diff()
    has_passed = check.exit_code == 0
    print(json.dumps({"attempt": attempt, "passed": has_passed, "diff": diff.decode(errors="replace")}), flush=True)
    return has_passed


async def run_evaluation(attempt_count: int, concurrency: int) -> None:
    async with AsyncClient() as client, AsyncSandbox.open_temporary(client=client, copy_cwd=True, ttl_seconds=TTL_SECONDS) as base:
        await base.run(PREPARE, check=True)
        await base.snapshots.save("prepared")
        semaphore = asyncio.Semaphore(concurrency)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run_attempt(base, attempt, semaphore)) for attempt in range(1, attempt_count + 1)]
    print(f"{sum(task.result() for task in tasks)} of {attempt_count} attempts passed", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Run attempts in forks of one prepared sandbox.")
    parser.add_argument("--attempts", type=int, default=200)
    parser.add_argument("--concurrency", type=int, default=8)
    arguments = parser.parse_args()
    if min(arguments.attempts, arguments.concurrency) < 1:
        parser.error("--attempts and --concurrency must be positive integers")
    asyncio.run(run_evaluation(arguments.attempts, arguments.concurrency))
