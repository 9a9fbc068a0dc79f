"""How hard EM and the samplers work on a latent model."""

import numbers
from dataclasses import dataclass

from latentia.core.checks import check_choice, check_count, check_positive


@dataclass(frozen=True)
class EMOptions:
    """See `fit_latent_class`."""

    restarts: int = 20
    tol: float = 1e-8
    progressbar: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "restarts", check_count("restarts", self.restarts))
        check_positive("tol", self.tol)


@dataclass(frozen=True)
class SamplerOptions:
    """See `LatentFit.sample`."""

    draws: int = 1000
    chains: int = 4
    tune: int = 500
    sweeps: int | None = None
    init: str = "fit"
    target_accept: float = 0.8
    log_likelihood: bool = True
    progressbar: bool = True

    def __post_init__(self) -> None:
        for name, least in {"draws": 1, "chains": 1, "tune": 0}.items():
            object.__setattr__(self, name, check_count(name, getattr(self, name), least))
        if self.sweeps is not None:
            object.__setattr__(self, "sweeps", check_count("sweeps", self.sweeps))
        check_choice("init", self.init, "fit", "search")
        if not (isinstance(self.target_accept, numbers.Real) and 0 < self.target_accept < 1):
            raise ValueError(f"target_accept must lie between 0 and 1; got {self.target_accept!r}.")

    @property
    def asks_for_gibbs(self) -> bool:
        return self.sweeps is not None or self.init != "fit"
