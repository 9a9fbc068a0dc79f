import ast
import subprocess
import sys
from pathlib import Path

import pytest

import latentia as lt

PACKAGE = Path(lt.__file__).parent
LAYERS = [
    {"cli"},
    {"studies", "datasets"},
    {"fitting"},
    {"results"},
    {"samplers"},
    {"models"},
    {"structure"},
    {"kernels", "data", "plots"},
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer}
DEPTH["__version__"] = len(LAYERS)


def imports(path):
    """Every name that a file imports, inside functions too, as a tuple of its dotted parts."""
    here = ("latentia", *path.relative_to(PACKAGE).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = here[: len(here) - node.level + 1] if node.level else ()
            module = (*base, *filter(None, (node.module or "").split(".")))
            yield from ((*module, alias.name) for alias in node.names)


@pytest.mark.parametrize("layer", sorted(set().union(*LAYERS)))
def test_imports_run_one_way(layer):
    upward = [
        f"{path.name} imports {'.'.join(name)}"
        for path in (PACKAGE / layer).rglob("*.py")
        for name in imports(path)
        if name[0] == "latentia" and name[1:2] != (layer,) and layer != "cli"
        if name[1:] == () or DEPTH.get(name[1], -1) <= DEPTH[layer]
    ]
    assert upward == []


def test_kernels_know_nothing_of_labels_or_pymc():
    libraries = {name[0] for path in (PACKAGE / "kernels").glob("*.py") for name in imports(path)}
    assert libraries.isdisjoint({"pandas", "xarray", "pymc", "pytensor", "arviz"})


def test_importing_the_package_loads_no_heavy_library():
    program = "import sys, latentia; print({'numba', 'pandas', 'pymc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_every_public_name_loads():
    assert all(getattr(lt, name).__doc__ for name in lt.__all__)
