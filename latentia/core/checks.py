"""Check an argument, and name it if it is wrong."""

import numbers
from typing import Any

from latentia.core.wording import Argument, input_error


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    """`value` as an int, if it is a whole number in range."""
    whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not whole or value < least or (most is not None and value > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most}"
        raise input_error(Argument(name), f" must be a whole number, {allowed}; got {value!r}.")
    return int(value)


def check_positive(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        raise input_error(Argument(name), f" must be a positive number; got {value!r}.")


def check_choice(name: str, value: Any, *choices: str) -> Any:
    if not isinstance(value, str) or value not in choices:
        raise input_error(Argument(name), f" must be one of {', '.join(map(repr, choices))}; got {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise input_error(Argument(name), f" must be True or False; got {value!r}.")
    return bool(value)
