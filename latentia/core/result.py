"""What every result shares: how it shows and saves itself."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from html import escape
from typing import Any

import pandas as pd

_STYLE: dict[str, Any] = {
    "max_rows": 60,
    "float_format": lambda x: f"{x:.1f}" if abs(x) >= 100 else f"{x:.3f}",
}


@dataclass(frozen=True, repr=False)
class Summary:
    """A headline, named tables and notes, shown as text in a terminal and as HTML in a notebook."""

    title: str
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def __repr__(self) -> str:
        tables = [f"{name}\n{table.to_string(**_STYLE)}" for name, table in self._filled()]
        return "\n\n".join([self.title, *tables, "\n".join(self.notes)]).rstrip()

    def _repr_html_(self) -> str:
        tables = [f"<p>{escape(name)}</p>{table.to_html(**_STYLE)}" for name, table in self._filled()]
        notes = [f"<p>{escape(note)}</p>" for note in self.notes]
        body = "".join([f"<p><strong>{escape(self.title)}</strong></p>", *tables, *notes])
        # These classes stop notebooks from typesetting a label such as $x$ as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def _filled(self) -> list[tuple[str, pd.DataFrame]]:
        return [(name, table) for name, table in self.tables.items() if len(table)]


class Result(ABC):
    """The outcome of an analysis."""

    @abstractmethod
    def summary(self) -> Summary:
        """What was found, and what was done to the table."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to one netCDF file, which `lt.load` and `az.from_netcdf` open.

        A file already at `path` is replaced, but only once the new one is complete.
        """
        from latentia.io.saving import save

        save(self, path)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
