"""Frozen, validated settings, with errors that name the key and the remedy."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError

from poise.errors import InputError, suggest


class Config(BaseModel):
    """A table of settings. The docstring under each field is its help and its reference entry."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        ser_json_inf_nan="strings",
        defer_build=True,
    )


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if math.isnan(pair[0]) or math.isnan(pair[1]) or pair[0] >= pair[1]:
        raise ValueError(f"{list(pair)} is empty. Write it as [low, high], with low below high")
    return pair


_Bound = Annotated[float, Field(allow_inf_nan=True)]
Span = Annotated[tuple[float, float], AfterValidator(_ordered)]
Bounds = Annotated[tuple[_Bound, _Bound], AfterValidator(_ordered)]  # one side may be inf
Settings = TypeVar("Settings", bound=BaseModel)


def validate(model: type[Settings], data: Any, source: str, table: str = "") -> Settings:
    """Build `model` from the `table` of the file `source`, or say all that is wrong with it."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        problems: dict[str, str] = {}
        # A misspelt key also makes the right one missing, so it is named first.
        for problem in sorted(error.errors(), key=lambda p: p["type"] != "extra_forbidden"):
            path, known = _locate(model, problem["loc"])
            place = ".".join(filter(None, [table, *path]))
            problems.setdefault(place, _explain(problem, known))
        lines = (": ".join(filter(None, [source, *entry])) for entry in problems.items())
        raise InputError("\n".join(lines)) from None


def _locate(model: type[BaseModel], steps: tuple[int | str, ...]) -> tuple[list[str], list[str]]:
    """Return the keys along pydantic's path, and those that the last table on it allows."""
    path: list[str] = []
    known: list[str] = []
    kind: Any = model
    for step in steps:
        if isinstance(kind, type) and issubclass(kind, BaseModel):
            fields = {field.alias or name: field for name, field in kind.model_fields.items()}
            known = list(fields)
            kind = fields[str(step)].annotation if step in fields else None
            if type(None) in get_args(kind):
                kind = get_args(kind)[0]
        elif getattr(kind, "__origin__", None) in (dict, list):
            kind = get_args(kind)[-1]
        else:
            break  # the rest names a pair's element or a union's branch
        path.append(str(step + 1) if isinstance(step, int) else step)
    return path, known


def _explain(problem: Mapping[str, Any], known: list[str]) -> str:
    match problem["type"]:
        case "extra_forbidden":
            return f"there is no such key. {suggest(str(problem['loc'][-1]), known)}"
        case "missing" if isinstance(problem["loc"][-1], str):
            return "this key is missing. Add it."
        case "missing" | "too_long" if isinstance(problem["input"], list):
            return f"{problem['input']} has the wrong length. Write a span as [low, high]."
        case "value_error":
            return f"{problem['ctx']['error']}."
    wanted = problem["msg"].replace("Input should", "It should").replace("tuple", "list")
    return f"{problem['input']!r:.80} will not do. {wanted}."
