"""Whatever an analysis returns can be saved, in every branch."""

import importlib
import pkgutil
import re
from dataclasses import fields, is_dataclass
from functools import partial
from inspect import isabstract

import numpy as np
import pytest

import latentia as lt
from latentia.io.saved_types import SAVED_TYPES, saved_type
from tests.same_values import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*lt.diagnose")  # the chains are short on purpose

QUICK = {"draws": 10, "chains": 2, "starts": 32, "random_seed": 1}
find, fit = partial(lt.find_biclusters, **QUICK), partial(lt.fit_biclusters, **QUICK)


def own_classes():
    names = [module.name for module in pkgutil.walk_packages(lt.__path__, "latentia.")]
    modules = [importlib.import_module(name) for name in names if not name.endswith("__main__")]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
    ]


def test_every_class_that_a_result_can_hold_is_a_saved_type():
    """Follows the fields' annotations, which mypy holds true, so it needs no example of a new branch."""
    classes = own_classes()
    waiting = [cls for cls in classes if any(base.__name__ == "Result" for base in cls.__mro__[1:])]
    reached = set()
    while waiting:
        reached.add(cls := waiting.pop())
        assert is_dataclass(cls) and SAVED_TYPES.get(cls.__name__) and saved_type(cls.__name__) is cls, cls
        named = set(re.findall(r"\w+", " ".join(str(field.type) for field in fields(cls))))
        bases = tuple(own for own in classes if own.__name__ in named and isabstract(own))
        held = [own for own in classes if own.__name__ in named or issubclass(own, bases)]
        waiting += [own for own in held if own not in reached and not isabstract(own)]
    assert len(reached) > 10


def measurements():
    return lt.datasets.planted_biclusters((80, 30), [(25, 12)] * 2, likelihood="normal", random_seed=1).table


def patients():
    logs = np.log(lt.datasets.armstrong().table)
    return logs[lt.top_variable(logs, 200)]


BRANCHES = {
    "masked": lambda table: find(table),
    "masked, shared": lambda table: find(table, background="shared", max_biclusters=1),
    "masked, normal": lambda table: find(table, likelihood="normal", max_biclusters=1),
    "query": lambda table: find(table, query=find(table)[0].rows[:5]),
    "nothing": lambda table: fit(table.iloc[:2]),
    "joint codes": lambda table: fit(table, likelihood="categorical"),
    "joint, overlap": lambda table: fit(table, overlap=True),
    "classes of codes": lambda table: fit(table, 3, likelihood="categorical", unassigned=False),
    "classes of patients": lambda table: fit(table, 3),
}


@pytest.mark.parametrize("name", BRANCHES)
def test_each_branch_of_the_bicluster_analyses_comes_back(name, tmp_path):
    table = patients() if "patients" in name else measurements()
    result = BRANCHES[name](table)
    result.save(tmp_path / "result.nc")
    loaded = lt.load(tmp_path / "result.nc")
    assert_same(loaded, result)
    assert_same(loaded.score(table), result.score(table))
