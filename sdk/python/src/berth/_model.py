"""The base class of the generated models."""

from typing import Any


class Model:
    """A response of the API, with an attribute for each field."""

    def __init__(self, data: dict[str, Any]) -> None:
        vars(self).update(data)
        self._data = data

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, which `json.dumps` accepts."""
        return dict(self._data)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other._data == self._data

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._data)
        return f"{type(self).__name__}({fields})"
