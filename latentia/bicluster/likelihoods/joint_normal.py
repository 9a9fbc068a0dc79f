"""Several biclusters in a table of measurements whose background is known."""

import numpy as np

from latentia.bicluster.likelihoods.base import PRIOR_CELLS, Parameters
from latentia.bicluster.likelihoods.normal import Normal


class JointNormal(Normal):
    """Each cell is shifted from its column's `mean` by the first bicluster that covers it."""

    name, background = "joint_normal", "known"
    parameters = ("sigma", "shift", "mean")
    background_parameters = ("sigma", "mean")
    signed_parameters = ("mean",)
    joint, keeps_totals = True, False

    def fit_background(self, values: np.ndarray, weights: np.ndarray, whole: Parameters) -> Parameters:
        seen = self.seen(values)
        left = self.moments(values, seen * (weights + PRIOR_CELLS / np.maximum(seen.sum(axis=0), 1)))
        # Ties shrink the spread of normal scores, but not the noise that they hide.
        hidden = (whole["sigma"] ** 2 - self.moments(values, seen)["sigma"] ** 2).clip(0)
        return {"sigma": np.sqrt(left["sigma"] ** 2 + hidden), "shift": whole["shift"], "mean": left["mean"]}
