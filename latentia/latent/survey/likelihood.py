"""A fit's likelihood as a smooth function of the engine's parameters, whatever the families of its items."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import softmax

from latentia.latent.kernels.em import make_proper, maximisation
from latentia.latent.network import Network
from latentia.latent.spec import LatentSpec
from latentia.latent.survey.design import SurveyDesign

STEP = 1e-4  # Of a central difference. A longer step has more bias, and a shorter more rounding error.
MOST_DIRECTIONS = 300  # for the mean design effect; more would steady it, but each takes two passes
LEAST_INFORMATION = 1e-6  # A parameter with less lies on a boundary, and its scores are rounding error.
# The search for a mode ends here. Going on would change the errors by far less than their own sampling error.
MODE_TOLERANCE, MODE_PASSES = 1e-6, 2000


class LocalLikelihood:
    """The weighted likelihood around a fitted network, whose parameters are `estimate`."""

    def __init__(self, spec: LatentSpec, fitted: Network) -> None:
        responses = spec.responses
        self.spec, self.engine, self.design = spec, responses.engine(spec.plan), SurveyDesign.of(responses)
        logit = None if fitted.logit is None else np.linalg.solve(responses.whitening, fitted.logit)
        self.estimate = self.engine.flatten([fitted.flat], logit)
        counted = np.bincount(responses.patterns[1], responses.row_frequencies) > 0
        self.pattern_of_row = (counted.cumsum() - 1).clip(0)[responses.patterns[1]]

    @property
    def entries(self) -> np.ndarray:
        """The parameters that matter. Covariates replace the root's table, and its first state is their reference."""
        matters = np.ones(len(self.estimate), bool)
        if self.spec.responses.covariates is not None:
            self.engine.split(matters)[0][:] = self.engine.coefficients(matters)[:, 0] = False
        return np.flatnonzero(matters)

    @property
    def probabilities(self) -> np.ndarray:
        """Which of the parameters are log probabilities."""
        return np.arange(len(self.estimate)) < self.engine.program.first_coefficient

    def proper(self, parameters: np.ndarray) -> np.ndarray:
        """Move parameters, in place, to the nearest that the model allows."""
        make_proper(self.engine.program.tables, parameters)
        return parameters

    def moved(self, parameters: np.ndarray, *steps: tuple[int, float]) -> np.ndarray:
        """The proper parameters after a step in each of some entries."""
        parameters = parameters.copy()
        for entry, step in steps:
            parameters[entry] += step
        return self.proper(parameters)

    def derivatives(
        self, function: Callable[[np.ndarray], np.ndarray], at: np.ndarray, entries: Iterable[int]
    ) -> np.ndarray:
        """A function's values x `entries`, by central differences that stay within the model."""
        slopes = [function(self.moved(at, (e, STEP))) - function(self.moved(at, (e, -STEP))) for e in entries]
        return np.column_stack(slopes) / (2 * STEP) if slopes else np.empty((len(function(at)), 0))

    def scores(self, at: np.ndarray, entries: Iterable[int]) -> np.ndarray:
        """Rows x `entries`: the derivatives of each row's log probability."""
        return self.derivatives(lambda own: self.engine.infer(own).log_prob, at, entries)[self.pattern_of_row]

    def network(self, parameters: np.ndarray) -> Network:
        """The model at these parameters. With covariates, the root's table is its mean over the respondents."""
        responses, logit = self.spec.responses, None
        tables = dict(zip(self.spec.nodes, self.engine.tables(parameters), strict=True))
        if responses.design is not None:
            coefficients = self.engine.coefficients(parameters)
            shares = softmax(responses.design @ coefficients, axis=1)
            tables[self.spec.structure.root] = responses.frequencies @ shares / responses.size
            logit = responses.whitening @ (coefficients - coefficients[:, :1])
        return self.spec.network(tables, logit)

    def mode(self, pseudocounts: np.ndarray, hold_coefficients: bool) -> np.ndarray:
        """The maximum next to the estimate, when `pseudocounts` are added to the expected counts."""
        parameters, before, engine = self.estimate.copy(), -np.inf, self.engine
        for _ in range(MODE_PASSES):
            value, counts = engine.expected_counts(parameters)
            if abs((value := value + pseudocounts @ parameters) - before) < MODE_TOLERANCE:
                break
            if hold_coefficients:
                engine.coefficients(counts)[:] = 0
            maximisation(
                engine.program.tables, parameters, counts + pseudocounts, self.spec.responses.size, parameters
            )
            before = value
        return parameters

    def design_effect(self) -> float:
        """The mean eigenvalue of the scores' covariance under the design, against that in a simple random sample.

        References
        ----------
        Lumley, T. and Scott, A. (2015). AIC and BIC for modeling with complex survey data. Journal of Survey
        Statistics and Methodology 3, 1-18.
        """
        entries = np.random.default_rng(0).permutation(self.entries)[:MOST_DIRECTIONS]
        scores, weights = self.scores(self.estimate, entries), self.design.weights
        information = weights @ scores**2
        scores = scores[:, information > LEAST_INFORMATION] / np.sqrt(
            information[information > LEAST_INFORMATION]
        )
        sizes, axes = np.linalg.eigh((scores.T * weights) @ scores)
        if not (free := sizes > LEAST_INFORMATION).any():
            return 1.0
        return float(
            self.design.covariance(scores @ (axes[:, free] / np.sqrt(sizes[free]))).diagonal().mean()
        )
