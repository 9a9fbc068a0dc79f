"""From the search's model to a `Structure`."""

import numpy as np
import pandas as pd

from latentia.latent.network import mutual_information
from latentia.latent.search.model import UnrootedModel, conditional
from latentia.latent.structure import Structure


def named(model: UnrootedModel, columns: pd.Index) -> tuple[Structure, list[np.ndarray]]:
    """A calibrated model as a rooted structure, and the tables of its latents and then of its items."""
    information = {
        z: sum(mutual_information(joint / joint.sum()) for joint in model.joints(z)) for z in model.sizes
    }
    above = model.rooted(max(information, key=lambda latent: (model.states(latent) > 1, information[latent])))
    name = dict(zip(above, _names(len(above), columns), strict=True))
    parents = {name[latent]: [name[parent]] for latent, parent in above.items() if parent != latent}
    tables = list(map(conditional, model.latent_tables(above)))
    for item, label in enumerate(columns.tolist()):
        order = np.argsort([list(above).index(parent) for parent in model.parents[item]]).tolist()
        parents[label] = [name[model.parents[item][axis]] for axis in order]
        tables.append(model.table(item).transpose(*order, -1))
    return Structure({name[z]: model.states(z) for z in above}, parents), tables


def one_latent(columns: pd.Index, states: int) -> Structure:
    (latent,) = _names(1, columns)
    return Structure({latent: states}, dict.fromkeys(columns.tolist(), (latent,)))


def _names(count: int, columns: pd.Index) -> list[str]:
    """X1, X2, ..., with more X's if a column has such a name."""
    names = [f"X{number + 1}" for number in range(count)]
    while any(name in columns for name in names):
        names = [f"X{name}" for name in names]
    return names
