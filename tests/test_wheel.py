"""The wheel, unpacked away from the checkout, holds the whole package and runs its command."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

COMMAND = """
import sys
from importlib.metadata import distributions
sys.path.insert(0, sys.argv[1])
import latentia as lt
assert lt.__file__.startswith(sys.argv[1]), lt.__file__
(installed,) = distributions(path=sys.argv[1:])
main = installed.entry_points.select(group="console_scripts")["latentia"].load()
lt.datasets.values().to_csv("values.csv", index=False)
for command in ("biclusters", "classes --classes 2", "structure --effort 1"):
    assert main([*command.split(), "values.csv"]) == 0
"""


def files_in(package):
    return {
        p.relative_to(package) for p in package.rglob("*") if p.is_file() and "__pycache__" not in p.parts
    }


def test_the_wheel_is_complete_and_runs_the_three_commands(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "latentia", source / "latentia", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, capture_output=True, check=True)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(site)
    assert files_in(site / "latentia") == files_in(source / "latentia")

    # With the checkout's compiled kernels, and the dates of their sources, nothing is compiled again.
    shutil.copytree(ROOT / "latentia", site / "latentia", dirs_exist_ok=True)
    done = subprocess.run([sys.executable, "-c", COMMAND, site], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("216 rows") == 3 and "-504.5" in done.stdout
