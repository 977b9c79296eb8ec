"""The encoding of parameters in URLs and JSON bodies."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode


def _convert_to_json_value(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a parameter cannot be of type {type(value).__name__}")


encode_json = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=_convert_to_json_value).encode


def encode_query(parameters: Mapping[str, Any]) -> str:
    """Return the query with its question mark, or "". A list repeats its name, a mapping becomes JSON, and None is omitted."""
    pairs: list[tuple[str, object]] = []
    for name, value in parameters.items():
        if isinstance(value, bool | Mapping):
            pairs.append((name, encode_json(value)))
        elif isinstance(value, Sequence) and not isinstance(value, str | bytes):
            pairs.extend((name, item) for item in value)
        elif value is not None:
            pairs.append((name, value))
    return "?" + urlencode(pairs, errors="surrogateescape") if pairs else ""


def quote_segment(value: str | int) -> str:
    """Percent-encode value as one segment of a URL's path."""
    return quote(str(value), safe="")


def encode_text(data: str | bytes | bytearray | memoryview) -> bytes:
    """Return data as bytes. Text becomes UTF-8, and surrogate escapes, as from `os.fsdecode`, become their original bytes."""
    return data.encode(errors="surrogateescape") if isinstance(data, str) else bytes(data)
