"""Options that are declared in a dataclass, as keywords of the public functions.

Editors read the TypedDicts, which must repeat the fields; `help` and notebooks read what `spells_out` makes.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from difflib import get_close_matches
from functools import wraps
from typing import Any, TypedDict, TypeVar, cast

from petjoint.model.reading import LeanMassName, Sex, UnitName
from petjoint.model.settings import SegmenterName

Function = TypeVar("Function", bound=Callable[..., Any])
Options = TypeVar("Options")


class ReadKeywords(TypedDict, total=False):
    series: str | None
    units: UnitName | None
    stored_units: UnitName | None
    weight_kg: float | None
    height_cm: float | None
    sex: Sex | None
    lean_mass: LeanMassName | None
    dose_mbq: float | None
    half_life_s: float | None
    injection_time: str | None
    uptake_time_min: float | None
    peak_ml: float | None


class RunKeywords(ReadKeywords, total=False):
    keep_normal: bool
    denoising: float
    fwhm_sd_percent: float | None
    segmenter: SegmenterName
    max_step: float
    stop_dice: float
    max_iterations: int


class PvcKeywords(ReadKeywords, total=False):
    iterations: int | None
    deconvolution_iterations: int | None
    alpha: float
    stop: float | None
    allow_negative: bool
    grey: str | None


def spells_out(*holders: Any) -> Callable[[Function], Function]:
    """Put the dataclasses' fields in place of the function's `**options`, and their help in its own."""

    def decorate(function: Function) -> Function:
        signature = inspect.signature(function)
        known = {name: each for name, each in signature.parameters.items() if each.kind != each.VAR_KEYWORD}
        helps = []
        for holder in holders:
            helps.append((inspect.getdoc(holder) or "").partition("----------\n")[2])
            for field in fields(holder):
                if field.default is not MISSING:
                    known[field.name] = inspect.Parameter(
                        field.name,
                        inspect.Parameter.KEYWORD_ONLY,
                        default=field.default,
                        annotation=field.type,
                    )

        @wraps(function)
        def checking(*arguments: Any, **keywords: Any) -> Any:
            for name in keywords.keys() - known.keys():
                near = get_close_matches(name, known, 1)
                remedy = f"Did you mean {near[0]}?" if near else f"See help(petjoint.{function.__name__})."
                raise TypeError(f"{function.__name__}() has no option {name!r}. {remedy}")
            return function(*arguments, **keywords)

        checking.__signature__ = signature.replace(parameters=list(known.values()))  # type: ignore[attr-defined]
        own, heading, examples = (inspect.getdoc(function) or "").partition("\nExamples\n")
        others = "\n".join(["\nOther Parameters\n----------------", *helps])
        checking.__doc__ = f"{own}{others}\n{heading}{examples}"
        return cast(Function, checking)

    return decorate


def chosen(holder: type[Options], keywords: Mapping[str, Any]) -> Options:
    """The dataclass, with those of the keywords that are its fields."""
    names = {field.name for field in fields(cast(Any, holder))}
    return holder(**{name: value for name, value in keywords.items() if name in names})
