"""The lines of `LatentFit.estimates` that its figure shows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from latentia.core.wording import some
from latentia.data.groups import KnownGroups
from latentia.latent.estimate import LatentEstimate


def chosen_lines(profiles: pd.DataFrame, levels: Any, telling: pd.Index) -> pd.DataFrame:
    """Of the lines of probabilities and means, those that `levels` asks for, or else those of the `telling` items."""
    by_item = dict(iter(profiles.groupby("item", sort=False)))
    if levels is None:
        levels = {item: None for item in by_item if item in telling}
    if not isinstance(levels, Mapping) or not levels:
        raise ValueError(
            f"levels must map items to their levels, such as {{'smokes': 'Yes'}}; got {levels!r}."
        )
    parts = []
    for item, wanted in levels.items():
        if item not in by_item:
            raise ValueError(f"There is no item {item!r}. The items are {some(list(by_item), 12)}.")
        own = by_item[item]
        present = own["level"].unique().tolist()
        if wanted is None:
            wanted = present[1:] if len(present) == 2 else present
        for level in wanted if isinstance(wanted, list) else [wanted]:
            if level not in present:
                raise ValueError(f"{item!r} has no level {level!r}. Its levels are {some(present, 12)}.")
            parts.append(own.iloc[present.index(level) :: len(present)])
    return pd.concat(parts)


def standardised(lines: pd.DataFrame, fit: LatentEstimate) -> pd.DataFrame:
    """The lines, with each mean in standard deviations from that of all respondents."""
    scales = np.array(
        [
            (own.centre, own.spread) if (own := fit.network.measured.get(item)) else (0, 1)
            for item in lines["item"]
        ]
    )
    return lines.assign(
        **{name: (lines[name] - scales[:, 0]) / scales[:, 1] for name in ("estimate", "low", "high")}
    )


def lines_by_group(lines: pd.DataFrame, groups: KnownGroups) -> dict[str, pd.DataFrame]:
    """Under each group's title, its own lines and the invariant ones, with the items named as in the user's table."""
    items, parts = groups.encoding.columns, {}
    split = groups.columns_of(items)
    for label, places in zip(groups.labels, groups.places, strict=True):
        item_of = {split[place]: item for place, item in zip(places, items, strict=True)}
        own = lines[lines["item"].isin(item_of)]
        parts[f"{groups.name} = {label}"] = own.assign(item=own["item"].map(item_of.get))
    return parts
