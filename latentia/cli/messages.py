"""The library's messages in the words of the command line: flags where they name arguments."""

import re
import shlex
from collections.abc import Container

from latentia.core.wording import Argument, Message


def with_flags(message: str | Argument, flags: Container[str]) -> str:
    """Word a message for a command whose flags set the arguments named in `flags`."""
    if isinstance(message, Message):
        return "".join(with_flags(part, flags) for part in message.parts)
    if not isinstance(message, Argument) or message.name not in flags:
        return str(message)
    verb = "" if not message.by_hand else "Pass " if message.by_hand[0].isupper() else "pass "
    return verb + _as_flag(message)


def _as_flag(argument: Argument) -> str:
    """As it would be typed into a shell. A list repeats the flag."""
    name, value = argument.name.replace("_", "-"), argument.value
    if value is None or value is ... or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    if isinstance(value, dict):
        value = [f"{column}={kind}" for column, kind in value.items()]
    texts = list(map(str, value if isinstance(value, list) else [value]))
    if name.endswith("-lines"):
        texts = [",".join(texts)]
    return " ".join(f"--{name}{'=' if text.startswith('-') else ' '}{shlex.quote(text)}" for text in texts)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that no label can steer the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def one_line(message: str) -> str:
    return printable(" ".join(message.splitlines()))
