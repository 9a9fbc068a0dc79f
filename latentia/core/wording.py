"""Labels, counts and arguments as they appear in messages."""

from dataclasses import dataclass
from typing import Any, Self


def some(labels: Any, most: int = 5) -> str:
    """The first few labels, for a message."""
    import pandas as pd  # the command line needs this module before it has read its arguments

    shown = ", ".join(repr(label) for label in pd.Index(labels[:most], tupleize_cols=False).tolist())
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def counted(number: int, noun: str, plural: str = "s") -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{plural * (number != 1)}"


@dataclass(frozen=True)
class Argument:
    """An argument that a message names, with the value that would settle the matter, or ``...`` for any.

    `by_hand` is what Python's user does instead, where only the command line has such an argument.
    """

    name: str
    value: Any = None
    by_hand: str = ""

    def __str__(self) -> str:
        if self.by_hand or self.value is None:
            return self.by_hand or self.name
        return f"{self.name}={'' if self.value is ... else repr(self.value)}"


class Message(str):
    """The text of an error or a note, in Python's words. It keeps its parts, so the command line can use its own."""

    parts: tuple[str | Argument, ...]

    def __new__(cls, *parts: str | Argument) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


def message_of(error: BaseException) -> str:
    """An error's text, as a `Message` if it was raised with one."""
    return error.args[0] if error.args and isinstance(error.args[0], Message) else str(error)


def input_error(*parts: str | Argument) -> ValueError:
    """An error whose message names arguments."""
    return ValueError(Message(*parts))
