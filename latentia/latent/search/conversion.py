"""Between the user's rooted, named structures and the search's models."""

import numpy as np
import pandas as pd

from latentia.latent.network import mutual_information
from latentia.latent.search.fitter import Fitter
from latentia.latent.search.model import Model, conditional
from latentia.latent.structure import Structure


def from_structure(fitter: Fitter, structure: Structure, independent: Model) -> Model:
    """A model of this structure, in which nothing depends on anything yet."""
    plan = structure.plan(fitter.sample.data.columns.tolist())
    model = Model({}, {}, dict(enumerate(plan.item_parents)), {})
    for states, parents in zip(plan.states, plan.latent_parents, strict=True):
        latent = model.add_latent(np.full(states, 1 / states))
        for parent in parents:
            model.link(parent, latent)
    for item, parents in model.parents.items():
        model.tables[item] = np.ones((*plan.shape(parents), 1)) * independent.tables[item][0]
    return model


def to_structure(model: Model, columns: pd.Index) -> tuple[Structure, list[np.ndarray]]:
    """The structure, and the tables of its latents and then of its items."""
    model = _consistent(model)
    information = {
        z: sum(mutual_information(joint / joint.sum()) for joint in model.joints(z)) for z in model.sizes
    }
    above = model.rooted(max(information, key=lambda latent: (model.states(latent) > 1, information[latent])))
    prefix = "X"
    while any(f"{prefix}{number + 1}" in columns for number in range(len(above))):
        prefix += "X"
    name = {latent: f"{prefix}{number + 1}" for number, latent in enumerate(above)}
    parents = {name[latent]: [name[parent]] for latent, parent in above.items() if parent != latent}
    tables = {
        name[latent]: model.links[parent][latent] if parent != latent else model.sizes[latent]
        for latent, parent in above.items()
    }
    for item, label in enumerate(columns.tolist()):
        order = np.argsort([list(above).index(parent) for parent in model.parents[item]]).tolist()
        parents[label] = [name[model.parents[item][axis]] for axis in order]
        tables[label] = model.tables[item].transpose(*order, -1)
    structure = Structure({name[latent]: model.states(latent) for latent in above}, parents)
    return structure, [conditional(tables[node]) for node in (*structure.latents, *columns.tolist())]


def _consistent(model: Model) -> Model:
    """The same distribution, with joint tables that agree on their margins, so that any root will do."""
    agreed = model.copy()
    agreed.sizes = model.marginals()
    for latent, parent in model.rooted(next(iter(model.sizes))).items():
        if parent != latent:
            agreed.link(
                parent, latent, agreed.sizes[parent][:, None] * conditional(model.links[parent][latent])
            )
    return agreed
