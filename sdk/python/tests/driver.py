"""Makes the calls of ../../scenarios.yaml for internal/sdktest: one JSON line of concurrent calls in, one line of outcomes out.

The argument is sync or async. Only the async client's results are ever awaited, so the blocking one runs outside any event loop.
"""

import asyncio
import inspect
import json
import sys
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import reduce
from os import chdir
from typing import Any

import berth

IS_ASYNC = sys.argv[1] == "async"
recorded: list[Any] = []
variables: dict[str, Any] = {
    "Client": berth.AsyncClient if IS_ASYNC else berth.Client,
    "Sandbox": berth.AsyncSandbox if IS_ASYNC else berth.Sandbox,
    "chdir": chdir,
    "record": recorded.append,
    "recorded": recorded,
    "clear_recorded": recorded.clear,
}
iterators: dict[str, Any] = {}


def resolve_name(name: str) -> Any:
    root, *attributes = name.split(".")
    return reduce(lambda value, key: value[int(key)] if key.isdigit() else getattr(value, key), attributes, variables[root])


def decode_argument(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("@"):
        return resolve_name(value[1:])
    return bytes.fromhex(value["hex"]) if isinstance(value, dict) and "hex" in value else value


def encode_value(value: Any) -> Any:
    if isinstance(value, bytes):
        return {"hex": value.hex(), "text": value.decode(errors="replace")}
    if isinstance(value, datetime):
        return "<date>"
    if isinstance(value, berth.Chunk):
        return encode_value({"stream": value.stream, "data": value.data, "text": value.text})
    if isinstance(value, dict):
        return {key: encode_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [encode_value(item) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    fields = {name: getattr(value, name) for name in dir(value) if not name.startswith(("_", "ag_", "gi_"))}
    return {name: encode_value(item) for name, item in fields.items() if not callable(item)}


def start_operation(request: dict[str, Any]) -> Any:
    target = resolve_name(request["name"])
    if request["operation"] == "dispose":
        if inspect.isgenerator(target) or inspect.isasyncgen(target):
            return target.aclose() if IS_ASYNC else target.close()
        return (target.__aexit__ if IS_ASYNC else target.__exit__)(None, None, None)
    if request["operation"] == "next":
        iterator = iterators.setdefault(request["name"], aiter(target) if IS_ASYNC else iter(target))
        return anext(iterator, None) if IS_ASYNC else next(iterator, None)
    if not callable(target):
        return target
    return target(*map(decode_argument, request["args"]), **{name: decode_argument(item) for name, item in request["options"].items()})


async def run_request(request: dict[str, Any]) -> dict[str, Any]:
    try:
        value = start_operation(request)
        if IS_ASYNC and inspect.isawaitable(value):
            value = await value
    except Exception as error:
        return {"error": type(error).__name__, "value": {**encode_value(error), "message": str(error)}}
    if request["save"]:
        variables[request["save"]] = value
        iterators.pop(request["save"], None)
    return {"value": encode_value(value)}


def run_without_loop(coroutine: Coroutine[Any, Any, Any]) -> Any:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("the blocking client awaited")


async def gather_requests(requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return await asyncio.gather(*map(run_request, requests))


def run_batch(runner: asyncio.Runner, requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if IS_ASYNC:
        return runner.run(gather_requests(requests))  # SIGINT cancels its task
    if len(requests) == 1:
        return [run_without_loop(run_request(requests[0]))]
    with ThreadPoolExecutor(len(requests)) as pool:
        return list(pool.map(run_without_loop, map(run_request, requests)))


with asyncio.Runner() as main_runner:
    for line in sys.stdin:
        try:
            outcomes = run_batch(main_runner, json.loads(line))
        except KeyboardInterrupt:
            outcomes = [{"error": "Cancelled"}]
        print(json.dumps(outcomes), flush=True)
