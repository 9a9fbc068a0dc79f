"""The output folder, which gets all of a run's files or none."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

_LATENT = ("fit", "labels", "membership", "sizes", "profiles")
_TABLES = {
    "biclusters": ("biclusters", "labels", "rows", "columns", "patterns", "markers", "number_probability"),
    "classes": (*_LATENT, "coefficients", "estimates"),
    "structure": (*_LATENT, "edges", "search_path"),
}


@dataclass(frozen=True)
class Folder:
    path: Path
    command: str
    source: Path
    overwrite: bool
    annotations: Path | None = None

    @property
    def names(self) -> list[str]:
        return ["result.nc", "summary.txt", "figure.png", *(f"{name}.csv" for name in _TABLES[self.command])]

    def check(self) -> None:
        """Refuse now what would fail, or destroy something, after the analysis."""
        if not (base := self._base()).is_dir():
            raise ValueError(f"--out needs a folder, but {base} is a file.")
        if not os.access(base, os.W_OK | os.X_OK):
            raise ValueError(f"--out: there is no permission to write in {base}.")
        inputs = [path for path in (self.source, self.annotations) if path and path.exists()]
        for file in filter(os.path.lexists, (self.path / name for name in self.names)):
            if file.is_dir() or (file.exists() and any(map(file.samefile, inputs))):
                what = "a folder" if file.is_dir() else "the input"
                raise ValueError(f"{file} is {what}, and would be replaced. Choose another --out.")
            if not self.overwrite:
                raise ValueError(f"{file} exists. Choose another --out, or pass --overwrite.")

    @contextmanager
    def drafts(self) -> Iterator[Path]:
        """A hidden folder to write in. If all goes well, its files then move into place."""
        base, target = self._base(), self.path.resolve()
        with tempfile.TemporaryDirectory(prefix=".latentia-", dir=base) as scratch:
            new = Path(scratch, "new")
            (drafts := new / target.relative_to(base)).mkdir(parents=True)
            yield drafts
            self.check()
            if (arrived := self._base()) != target:  # another run may have made some of the parents by now
                top = arrived / target.relative_to(arrived).parts[0]
                (new / top.relative_to(base)).rename(top)
                return
            with ExitStack() as undo:
                for name in self.names:
                    if os.path.lexists(target / name):
                        _move(target / name, Path(scratch, name), undo)
                    _move(drafts / name, target / name, undo)
                undo.pop_all()

    def _base(self) -> Path:
        """The folder itself or, until it exists, the nearest one above it."""
        target = self.path.resolve()
        return next(path for path in (target, *target.parents) if path.exists())


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    undo.callback(lambda: os.path.lexists(source) or target.rename(source))
    source.rename(target)
