"""How hard a one-call bicluster analysis works, and what it counts as a member."""

import numbers
from dataclasses import dataclass

from latentia.core.checks import check_count
from latentia.core.wording import Argument, input_error

LEAST_BAYES_FACTOR = 20  # shuffled columns pass at most one time in this many
QUERY_CHANCE = 0.9  # high enough to hold a small bicluster, and low enough for a wrong row to drop out
LEAST_DRAWS = 10  # fewer cannot be diagnosed


@dataclass(frozen=True)
class ChainOptions:
    """See `find_biclusters`."""

    threshold: float = 0.5
    chains: int = 4
    draws: int = 500
    starts: int = 256

    def __post_init__(self) -> None:
        if not (isinstance(self.threshold, numbers.Real) and 0 < self.threshold < 1):
            raise input_error(
                Argument("threshold"), f" must be a probability between 0 and 1; got {self.threshold!r}."
            )
        for name, least in {"chains": 1, "draws": LEAST_DRAWS, "starts": 1}.items():
            object.__setattr__(self, name, check_count(name, getattr(self, name), least))

    @property
    def starts_per_chain(self) -> int:
        return -(-self.starts // self.chains)
