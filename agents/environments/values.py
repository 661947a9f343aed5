"""Arguments and spaces as JSON values, from which they come back as they were."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

_KIND = "$kind"
_SPACE_ARGUMENTS = {
    Box: ("low", "high", "shape", "dtype"),
    Discrete: ("n", "start"),
    MultiDiscrete: ("nvec", "dtype", "start"),
    MultiBinary: ("n",),
    Tuple: ("spaces",),
}
_BUILDERS: dict[str, Any] = {space.__name__: space for space in _SPACE_ARGUMENTS} | {
    "Dict": lambda pairs: Dict(pairs),
    "dict": lambda pairs: dict(pairs),
    "tuple": lambda items: tuple(items),
    "float": lambda text: float(text),
    "path": lambda text: Path(text),
    "dtype": lambda name: np.dtype(name),
    "scalar type": lambda name: np.dtype(name).type,
    "array": lambda items, dtype, shape: np.resize(np.array(items, dtype), shape),
}


def to_json(value: Any) -> Any:
    """The value as JSON holds it; or a ValueError, where it would come back as another."""
    if isinstance(value, np.generic):
        value = value.item()
    kind = type(value)
    if kind is float and not math.isfinite(value):
        return _tagged("float", text=str(value))
    if value is None or kind in (bool, int, float, str):
        return value
    if kind is list:
        return list(map(to_json, value))
    if kind is dict and all(type(key) is str and key != _KIND for key in value):
        return {key: to_json(part) for key, part in value.items()}
    if kind in (dict, Dict):
        return _tagged(kind.__name__, pairs=list(map(list, value.items())))
    if kind is tuple:
        return _tagged("tuple", items=list(value))
    if kind is np.ndarray and value.dtype.kind in "biuf":
        items = value.ravel()[:1] if len(np.unique(value)) == 1 else value.ravel()
        return _tagged("array", items=items.tolist(), dtype=value.dtype.name, shape=[*value.shape])
    if kind in _SPACE_ARGUMENTS:
        return _tagged(kind.__name__, **{x: getattr(value, x) for x in _SPACE_ARGUMENTS[kind]})
    if isinstance(value, Path):
        return _tagged("path", text=str(value))
    if isinstance(value, np.dtype) or (kind is type and issubclass(value, np.number)):
        return _tagged("scalar type" if kind is type else "dtype", name=np.dtype(value).name)
    raise ValueError(f"JSON cannot hold a {kind.__name__}")


def _tagged(kind: str, **fields: Any) -> Any:
    return {_KIND: kind} | to_json(fields)


def from_json(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(from_json, value))
    if not isinstance(value, dict):
        return value
    fields = {key: from_json(part) for key, part in value.items()}
    return _BUILDERS[fields.pop(_KIND)](**fields) if _KIND in fields else fields


def plain_value(value: Any) -> Any:
    """A NumPy value or a path, as the nearest value that JSON has."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value)
