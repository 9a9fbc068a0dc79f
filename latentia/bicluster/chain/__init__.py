"""The Markov chain over a bicluster model's labels. The step method and the one-call analyses both drive it."""

import numpy as np

from latentia.bicluster.chain.base import SUM_OUT_PERIOD, Chain
from latentia.bicluster.chain.joint import JointChain
from latentia.bicluster.chain.single import SingleChain
from latentia.bicluster.spec import BiclusterSpec

__all__ = ["SUM_OUT_PERIOD", "Chain", "new_chain"]


def new_chain(spec: BiclusterSpec, rng: np.random.Generator, sum_out_period: int = SUM_OUT_PERIOD) -> Chain:
    """A chain with every label at 0."""
    return (JointChain if spec.likelihood.joint else SingleChain)(spec, rng, sum_out_period)
