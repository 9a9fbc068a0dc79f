"""Data to try things on: small real sets, downloads, and simulators with known truth."""

from latentia.datasets.shipped import (
    LabelledTable,
    armstrong,
    carcinoma,
    cheating,
    election,
    golub,
    gss82,
    values,
)

__all__ = ["LabelledTable", "armstrong", "carcinoma", "cheating", "election", "golub", "gss82", "values"]
