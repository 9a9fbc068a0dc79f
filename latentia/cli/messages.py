"""The library's messages in the words of the command line: flags where they name Python arguments."""

import ast
import re
import shlex

_FLAGS = (
    "index_col|header|skip_lines|keep_lines|sep|decimal|missing|categorical|drop|sheet|encoding|levels|kind|max_biclusters|query"
    "|draws|threshold|likelihood|background|classes|restarts|covariates|weights|sampling_weights|ordered|max_parents|effort|time_limit"
)
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_ONE = rf"(?:{_QUOTED}|-?\d+(?:\.\d+)?(?:e-\d+)?)"
_VALUE = rf"{_ONE}|True|False|\[(?:{_ONE}(?:, )?)+\]|\{{(?:(?:{_QUOTED}|column): '\w+'(?:, )?)+\}}"
_REPEATS = "Rename them, or pass --number-repeats to keep them all."
_ADVICE = {
    "drop it or make it the index": "pass its name to --drop or --index-col",
    "make it the index": "pass --index-col",
    "Give each row a label of its own.": _REPEATS,
    "Give each column a label of its own.": _REPEATS,
    "Make it an ordered categorical: pd.Categorical(column, categories=[...], ordered=True).": (
        "Write them as numbers."
    ),
    "Give weights, if": "Give --weights, if",
    "or sampling_weights, if": "or --sampling-weights, if",
    "pass them as sampling_weights": "pass them as --sampling-weights",
    "times the draws.": "times the --draws.",
    "raise restarts": "raise --restarts",
    "search_path lists them": "search_path.csv lists them",
    "decimal='.' or ','": "--decimal '.' or --decimal ','",
}
# Quoted text is the user's own, and is matched first so that it stays as it is.
_PYTHON = re.compile(
    rf"(?<![\w=]){_QUOTED}"
    rf"|(?<![\w-])(?P<name>{_FLAGS})(?:=(?P<value>{_VALUE})?|(?P<subject>(?= (?:must|names|is empty))))"
)


def with_flags(message: str) -> str:
    for python, shell in _ADVICE.items():
        message = message.replace(python, shell)
    return _PYTHON.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    name, written = match["name"].replace("_", "-"), match["value"]
    if written in (None, "True", "False"):
        return f"--no-{name}" if written == "False" else f"--{name}"
    value = ast.literal_eval(written.replace("{column:", "{'COLUMN':"))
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
