"""The settings that `solve` and the solvers' agents take; `solve` describes them."""

import os
from typing import Annotated, Any

from pydantic import Field, model_validator

from ..settings import Count, Positive, Settings

PRECISION = 1e-5
MEMORY_MB = 2048


class SolverSettings(Settings):
    horizon: Count | None = None
    seconds: Positive | None = None
    backups: Count | None = None
    precision: Positive = PRECISION
    memory_mb: Annotated[float, Field(ge=0.01, le=2**24)] = MEMORY_MB


class PolicyFileSettings(Settings):
    path: str

    @model_validator(mode="before")
    @classmethod
    def _path_as_text(cls, given: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(given.get("path"), str | os.PathLike):
            raise ValueError("the policy-file agent needs path=, an .alpha, .pg or .policy file")
        return given | {"path": os.fspath(given["path"])}
