"""The base of each agent's settings, and the kinds of value that they take."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pomdp_gym.core.checks import unknown_name

Count = Annotated[int, Field(ge=1)]
Several = Annotated[int, Field(ge=2)]
Natural = Annotated[int, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]


class Settings(BaseModel):
    """Settings that never change once they are checked."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True
    )

    @classmethod
    def checked(cls, owner: str, given: Mapping[str, Any]) -> Self:
        """The settings, or a ValueError that names the first bad one and what is allowed."""
        try:
            return cls(**{name: _plain(value) for name, value in given.items()})
        except ValidationError as errors:
            error = errors.errors()[0]
        if error["type"] == "value_error":
            raise ValueError(str(error["ctx"]["error"]))
        name = str(error["loc"][0])
        if error["type"] == "extra_forbidden":
            raise ValueError(unknown_name(f"{owner} setting", name, cls.model_fields))
        if error["type"] == "literal_error":
            choices = get_args(cls.model_fields[name].annotation)
            raise ValueError(unknown_name(name, error["input"], map(str, choices)))
        if error["type"] == "missing":
            raise ValueError(f"{owner} needs the setting {name!r}")
        subject = f"each of {name}" if isinstance(error["loc"][-1], int) else name
        rule = error["msg"].replace("Input should", f"{subject} must").replace("tuple", "list")
        raise ValueError(f"{rule}, not {error['input']!r}")


def _plain(value: Any) -> Any:
    """NumPy's numbers as Python's, and lists as tuples, which strict checks would refuse."""
    if isinstance(value, list | tuple):
        return tuple(map(_plain, value))
    return value.item() if isinstance(value, np.generic) else value
