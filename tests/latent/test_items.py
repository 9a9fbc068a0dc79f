"""What every item family must satisfy."""

import pickle

import numpy as np
import pytest

from latentia.latent.items import FAMILIES
from latentia.latent.kernels.em import make_proper, maximisation
from latentia.latent.kernels.program import TableRecord, records
from latentia.latent.layout import table_record

SHAPE = (3, 4)
TABULAR = [own for own in FAMILIES if not own.is_measured]
FITTED = [own for own in TABULAR if own.dimension(*SHAPE)]
FIXED = [own for own in TABULAR if not own.dimension(*SHAPE)]


def for_each(families):
    return pytest.mark.parametrize("family", families, ids=lambda family: type(family).__name__)


def member(family, rng):
    table = family.generic_table(*SHAPE, rng)
    return table / table.sum(axis=1, keepdims=True)


@for_each(FITTED)
def test_projection_leaves_a_member_as_it_is(family):
    logs = np.log(member(family, np.random.default_rng(1))).ravel()
    projected = logs + 3
    make_proper(records(TableRecord, [table_record(0, *SHAPE, family)]), projected)
    np.testing.assert_allclose(projected, logs, atol=1e-9)


@for_each(FITTED)
def test_the_m_step_climbs_to_where_the_free_scores_vanish(family):
    rng, layout = np.random.default_rng(1), records(TableRecord, [table_record(0, *SHAPE, family)])
    logs, counts = np.log(member(family, rng)), rng.uniform(5, 50, SHAPE)
    for _ in range(200):
        before = (counts * logs).sum()
        maximisation(layout, logs.ravel(), counts.ravel(), 1.0, logs.ravel())
        assert (counts * logs).sum() > before - 1e-8
    scores = family.free_scores((counts - counts.sum(axis=1, keepdims=True) * np.exp(logs))[None])
    np.testing.assert_allclose(scores, np.zeros((1, family.dimension(*SHAPE))), atol=1e-5)


@for_each(FIXED)
def test_neither_projection_nor_the_m_step_moves_a_fixed_table(family):
    layout, logs = records(TableRecord, [table_record(0, *SHAPE, family)]), family.log_table(*SHAPE).ravel()
    make_proper(layout, logs)
    maximisation(layout, logs, np.random.default_rng(1).uniform(5, 50, len(logs)), 1.0, logs)
    np.testing.assert_array_equal(logs, family.log_table(*SHAPE).ravel())


@for_each(TABULAR)
def test_the_tensor_rebuilds_the_table_from_what_is_read_of_it(family, uncompiled_graphs):
    import pytensor.tensor as pt

    table = member(family, np.random.default_rng(1))
    values = family.read(np.log(table))
    variables = [pt.as_tensor(values.get(own.prefix, table)) for own in family.parameters(SHAPE[1], 1.0)]
    np.testing.assert_allclose(family.tensor(variables, SHAPE).eval(), table)


@for_each(TABULAR)
def test_a_family_keeps_its_number_in_another_process(family):
    assert FAMILIES.index(pickle.loads(pickle.dumps(family))) == FAMILIES.index(family)
