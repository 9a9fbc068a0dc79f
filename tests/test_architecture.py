import ast
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import latentia as lt

ROOT = Path(lt.__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "latentia").rglob("*.py")
}
# A package imports only from those on later lines.
LAYERS = [
    {"cli"},
    {"io", "datasets"},
    {"studies"},
    {"samplers"},
    {"models"},
    {"bicluster", "latent"},
    {"diagnostics", "plots", "data"},
    {"core"},
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
# A result reaches up, lazily, from these methods alone.
REACHING_UP = dict.fromkeys(["model", "build_model", "sample"], ("models", "samplers")) | {"save": ("io",)}


@cache
def syntax(path):
    return ast.parse(path.read_text(encoding="utf-8"))


def named_modules(node, package):
    """What one node imports. A string that spells one of our modules counts, as `import_module` may get it."""
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom):
        base = package[: len(package) - node.level + 1] if node.level else ()
        module = ".".join((*base, *filter(None, [node.module])))
        return [name if (name := f"{module}.{alias.name}") in MODULES else module for alias in node.names]
    if isinstance(node, ast.Constant) and re.fullmatch(r"latentia(\.\w+)+", str(node.value)):
        return [node.value] if node.value in MODULES else []
    return []


@cache
def imports(path):
    """Each module that a file imports anywhere, with the name of the method that does so, if one does."""

    package = path.relative_to(ROOT).parts[:-1]

    def visit(node, method):
        yield from ((name, method) for name in named_modules(node, package))
        for child in ast.iter_child_nodes(node):
            is_method = isinstance(node, ast.ClassDef) and isinstance(child, ast.FunctionDef)
            yield from visit(child, child.name if is_method else method)

    return set(visit(syntax(path), None))


def package_of(module):
    return module.partition(".")[2].partition(".")[0]


def dependencies(module):
    return {
        name
        for name, method in imports(MODULES[module])
        if name in MODULES and name != module and package_of(name) not in REACHING_UP.get(method, ())
    }


def test_every_package_has_its_layer():
    assert {package_of(module) for module in MODULES} - {"", "__main__"} == set(DEPTH)


@pytest.mark.parametrize("package", sorted(DEPTH))
def test_imports_run_one_way(package):
    upward = [
        f"{module} imports {name}"
        for module in MODULES
        if package_of(module) == package
        for name in dependencies(module)
        if package_of(name) not in ("", package) and DEPTH[package_of(name)] <= DEPTH[package]
    ]
    assert upward == []


def test_only_the_command_line_uses_the_public_names():
    taken = [
        f"{module}: {ast.unparse(node)}"
        for module, path in MODULES.items()
        if package_of(module) != "cli"
        for node in ast.walk(syntax(path))
        if "latentia" in named_modules(node, ()) and ast.unparse(node) != "from latentia import __version__"
    ]
    assert taken == []


def test_no_modules_import_each_other_in_a_circle():
    try:
        TopologicalSorter({module: dependencies(module) for module in MODULES}).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_imports_are_seen_in_every_form(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "ROOT", tmp_path)
    (path := tmp_path / "example.py").write_text(
        "if TYPE_CHECKING:\n    from latentia import io\n"
        "class Fit:\n    def save(self):\n        import_module('latentia.cli')\n"
    )
    assert imports(path) == {("latentia.io", None), ("latentia.cli", "save")}


def test_tests_import_nothing_from_the_benchmarks():
    files = Path(__file__).parent.rglob("*.py")
    assert [path.name for path in files for name, _ in imports(path) if name.startswith("benchmarks")] == []


def test_no_class_name_has_two_meanings():
    nodes = (node for path in MODULES.values() for node in ast.walk(syntax(path)))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_one_module_solves_assignment_problems():
    solvers = [name for name, path in MODULES.items() if "linear_sum_assignment" in path.read_text("utf-8")]
    assert solvers == ["latentia.core.aligning"]


def test_kernels_know_nothing_of_labels_or_pymc():
    kernels = [path for module, path in MODULES.items() if ".kernels" in module]
    libraries = {name.partition(".")[0] for path in kernels for name, _ in imports(path)}
    assert kernels and libraries.isdisjoint({"pandas", "xarray", "pymc", "pytensor", "arviz", "arviz_stats"})


def test_importing_the_package_loads_no_heavy_library():
    program = "import sys, latentia; print({'numba', 'pandas', 'pymc'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_every_public_name_loads():
    assert all(getattr(lt, name).__doc__ for name in lt.__all__)
