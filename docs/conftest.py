"""`pytest docs` runs each page's Python blocks and each module's docstring examples, in a temporary folder."""

from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).resolve().parents[1]

matplotlib.use("Agg")


def pytest_generate_tests(metafunc):
    sources = {
        "page": ([ROOT / "README.md", *ROOT.glob("docs/**/*.md")], "```python"),
        "module": (ROOT.glob("latentia/**/*.py"), ">>> "),
    }
    for name, (paths, mark) in sources.items():
        if name in metafunc.fixturenames:
            chosen = sorted(path for path in paths if mark in path.read_text(encoding="utf-8"))
            metafunc.parametrize(name, chosen, ids=[path.relative_to(ROOT).as_posix() for path in chosen])


@pytest.fixture(autouse=True)
def temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
