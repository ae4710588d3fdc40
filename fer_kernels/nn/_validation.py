"""Argument validation. Each error names the parameter and its value."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any


def validate_positive(name: str, value: float) -> float:
    """Return `value` as a float, or raise ValueError unless it is finite and positive."""
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a finite number > 0, got {value!r}")
    return float(value)


def validate_int(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` as an int, or raise ValueError unless it is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer >= {minimum}, got {value!r}")
    return int(value)


def to_2tuple(name: str, value: int | Sequence[int], minimum: int = 1) -> tuple[int, int]:
    """Convert one or two integers of at least `minimum` to a (height, width) tuple, or raise ValueError."""
    values = tuple(value) if isinstance(value, Sequence) else (value, value)
    if len(values) != 2:
        raise ValueError(f"{name} must be an integer or a pair of integers, got {value!r}")
    return validate_int(name, values[0], minimum), validate_int(name, values[1], minimum)


def validate_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Raise ValueError unless `value` is in `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
