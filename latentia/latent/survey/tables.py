"""The tables of a paper: estimates, predictors and outcomes, with their intervals."""

from functools import cached_property
from typing import Any

import pandas as pd

from latentia.latent.estimate import LatentEstimate
from latentia.latent.survey.auxiliary import read_auxiliary
from latentia.latent.survey.estimates import estimates
from latentia.latent.survey.naming import state_number
from latentia.latent.survey.outcomes import outcome
from latentia.latent.survey.predictors import predictors
from latentia.latent.survey.sandwich import Sandwich


class LatentTables(LatentEstimate):
    """The methods of a `LatentFit` that give standard errors."""

    def estimates(self, level: float = 0.95, *, latent: Any = None) -> pd.DataFrame:
        """Sizes, profiles and coefficients, with standard errors and intervals that follow the survey's design.

        Returns
        -------
        DataFrame
            `quantity` is "size", "group size", "probability" (of an `item`'s `level`), "mean" or "sd" (of a normal
            or count `item`), "transition" (to the state `level` of the child latent `item`) or "coefficient" (the
            log odds against the first state, for the term `item`). The other columns are `state`, `estimate`, `se`,
            `low` and `high`. A probability's interval stays between 0 and 1, and has a width even at an estimate of
            0 or 1.
        """
        return estimates(self, self._sandwich, self._latent(latent), level)

    def predictors(
        self,
        covariates: Any,
        *,
        reference: Any = 0,
        level: float = 0.95,
        latent: Any = None,
        missing: Any = None,
    ) -> pd.DataFrame:
        """A multinomial logit of the class on covariates, which holds the classes fixed: the two-step method.

        Parameters
        ----------
        covariates : DataFrame, Series or array
            Numbers enter as they are; texts and categoricals are set against their first category. A row that
            lacks any is left out of the logit, and still informs the classes.
        reference : int or str
            The state against which the odds are taken.
        level : float
            Of the intervals. They allow for uncertain classes, estimated profiles and the survey's design.
        missing : optional
            A value, or several, that stands for a missing covariate.

        Returns
        -------
        DataFrame
            For each `term` and `state`: `odds_ratio`, `low`, `high`, `log_odds` with its `se`, and the `p_value`
            of a ratio of 1. `p_equal` tests that the term has that ratio in all states. `n` counts the respondents
            who were used, and `missing` the rest.
        """
        latent, frame = self._latent(latent), read_auxiliary(self, covariates, "covariates", missing)
        return predictors(
            self, self._sandwich, frame, latent, state_number(reference, self._states(latent)), level
        )

    def outcomes(
        self, values: Any, *, level: float = 0.95, latent: Any = None, missing: Any = None
    ) -> pd.DataFrame:
        """Each outcome's mean or shares by class, which holds the classes fixed: the BCH method.

        Parameters
        ----------
        values : DataFrame, Series or array
            Numbers get a mean, and texts, booleans and categoricals a share of each level. A row that lacks an
            outcome is left out for that one, and still informs the classes.
        level, missing
            As for `predictors`.

        Returns
        -------
        DataFrame
            For each `outcome`, `state` and `level`: `estimate`, `se`, `low` and `high`. `p_equal` tests that the
            outcome is alike in all states. `n` counts the respondents who have it, and `missing` the rest.
        """
        latent, frame = self._latent(latent), read_auxiliary(self, values, "values", missing)
        parts = [outcome(self, self._sandwich, column, latent, level) for _, column in frame.items()]
        return pd.concat(parts, ignore_index=True)

    @cached_property
    def _sandwich(self) -> Sandwich:
        return Sandwich.at_maximum(self)
