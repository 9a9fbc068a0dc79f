"""Bayesian models that find hidden groups in tables.

The public names are listed in ``__init__.pyi`` and load on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import Any

import lazy_loader

from latentia.core.loading import collector_paused

__version__ = "0.1.0"

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


@collector_paused()
def __getattr__(name: str) -> Any:
    value = _load(name)
    if getattr(value, "__module__", "").startswith("latentia.models"):
        # Whoever declares one of our distributions needs pm.sample() to know our step methods.
        import_module("latentia.samplers")
    return value
