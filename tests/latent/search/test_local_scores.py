"""In a tree, what a move gains locally is exactly what it gains in the whole model."""

from itertools import chain

import numpy as np
import pytest

from latentia.latent.responses import Responses
from latentia.latent.search import moves, start
from latentia.latent.search.arrows import Rewirer
from latentia.latent.search.fitter import BoundModel, Fitter
from latentia.latent.search.messages import Messages
from tests.latent_simulation import draw, random_tree


@pytest.fixture(scope="module")
def messages():
    rng = np.random.default_rng(0)
    table = draw(random_tree(24, rng), 500, rng)
    table = table.mask(rng.random(table.shape) < 0.1)
    fitter = Fitter(Responses.read(table, weights=rng.integers(1, 4, 500)))
    return Messages(fitter, start.islands(fitter, 3, rng))


def score(fitter, model):
    bound = BoundModel(fitter, model)
    return bound.engine.expected_counts(bound.parameters)[0] - bound.cost


def rooted_at(messages, latent):
    """The same distribution, read outwards from one latent."""
    model = messages.model.calibrated()
    model.sizes = {latent: model.sizes[latent], **model.sizes}
    return model


def test_a_region_scores_like_the_whole(messages):
    fitter, rng = messages.fitter, np.random.default_rng(0)
    for latent in messages.model.sizes:
        base = messages.local(frozenset([latent]))
        changed = moves.restart(fitter, base, latent, 3, rng, -np.inf)
        scores = []
        for local in (base, changed):
            whole = rooted_at(messages, latent)
            whole.splice([latent], local)
            whole.sizes = {latent: local.sizes[latent], **whole.sizes}
            scores.append(score(fitter, whole))
        assert scores[1] - scores[0] == pytest.approx(changed.score - base.score, abs=1e-4)


def test_a_rewiring_gains_what_it_says(messages):
    kinds = set()
    for arrows in (Rewirer(messages, max_parents=1), Rewirer(messages, max_parents=2)):
        for change in chain.from_iterable(map(arrows.propose, arrows.dependents)):
            whole = rooted_at(messages, change.old[0])
            assert change.apply(whole)
            assert score(messages.fitter, whole) - messages.model.score == pytest.approx(
                change.gain, abs=1e-4
            )
            kinds.add((change.name, change.node.is_item))
    assert kinds == {("relocate", True), ("relocate", False), ("add arrow", True)}
