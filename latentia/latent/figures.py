"""The figures of a latent model: here its parts become the plain arrays that the plots take."""

from typing import TYPE_CHECKING, Any

import numpy as np

from latentia.latent.replicates import pair_dependence
from latentia.latent.survey.lines import chosen_lines, lines_by_group, standardised
from latentia.latent.survey.tables import LatentTables

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


PLOTTED_ITEMS = 20  # More would crowd one panel.
PLOTTED_DRAWS = 400  # More would steady the ends of the intervals, but each takes a pass of inference.


class LatentFigures(LatentTables):
    """The methods of a `LatentFit` that plot."""

    def plot(self) -> "Figure":
        """The profiles of a latent class model, or the graph of a model with several latents."""
        return self.plot_profiles() if len(self.structure.states) == 1 else self.plot_structure()

    def plot_structure(self) -> "Figure":
        """The graph, with each arrow as wide as the mutual information between its ends."""
        from latentia.plots.structure import plot_structure

        widths = {(parent, child): value for parent, child, value in self.edges().itertuples(index=False)}
        return plot_structure(self.structure.states, self.structure.parents, widths)

    def plot_profiles(
        self, latent: Any = None, *, items: int = 20, idata: "xr.DataTree | None" = None
    ) -> "Figure":
        """The level probabilities in each state of a latent, for the `items` items that say most of it.

        With the `idata` of `sample`, they are posterior means with intervals. Normal and count items show
        their means and standard deviations.
        """
        from latentia.latent.posterior.trace import drawn_networks
        from latentia.latent.survey.posterior import sampled_spec
        from latentia.plots.checks import plot_profile_intervals
        from latentia.plots.latent import plot_profiles
        from latentia.plots.measured import plot_mixed_profiles

        latent = self._latent(latent)
        chosen = self.data.columns.get_indexer(self.defining_items(latent).index[:items])
        if idata is None:
            profiles = self.network.profiles(latent)
        else:
            networks = drawn_networks(sampled_spec(self.spec), idata, PLOTTED_DRAWS)
            profiles = np.array([network.profiles(latent) for network in networks])
        names, is_unbinned = self.profile_names, self.data.encoding.is_unbinned
        parts = np.split(profiles, np.cumsum(list(map(len, names)))[:-1], axis=-2)
        shown = [(self.data.columns[j], names[j], parts[j]) for j in chosen]
        if is_unbinned[chosen].any():
            return plot_mixed_profiles(shown, is_unbinned[chosen], self.class_sizes(latent))
        return (plot_profiles if idata is None else plot_profile_intervals)(shown, self.class_sizes(latent))

    def plot_estimates(self, levels: Any = None, *, level: float = 0.95, latent: Any = None) -> "Figure":
        """The figure that journals print: one line for each class across the items, with intervals.

        `levels` maps the items to show, in order, to a level or a list of levels. By default, up to 20 of the latent's
        own items are shown, those that say most of it: a binary item by its last level and any other by all its
        levels. The means of normal and count items are shown as standard scores. If some items are free across
        groups, each group gets a panel.
        """
        from latentia.plots.latent import plot_estimates

        latent = self._latent(latent)
        table, ranked = self.estimates(level, latent=latent), self.defining_items(latent).index
        if (is_own := ranked.isin(self.structure.children[latent])).any():
            ranked = ranked[is_own]
        lines = {"": standardised(table[table["quantity"].isin(["probability", "mean"])], self)}
        if self.groups and self.groups.free:
            lines = lines_by_group(lines[""], self.groups)
            ranked = self.groups.encoding.columns[self.groups.sources[self.data.columns.get_indexer(ranked)]]
        telling = ranked.unique()[:PLOTTED_ITEMS]
        panels = {title: chosen_lines(own, levels, telling) for title, own in lines.items()}
        return plot_estimates(panels, self.class_sizes(latent), level)

    def plot_predictive(self, idata: "xr.DataTree", *, random_seed: Any = None) -> "Figure":
        """A posterior predictive check, from the `idata` of `sample`: how strongly pairs of items go together."""
        from latentia.plots.checks import plot_pair_checks

        self.spec.responses.whole_counts("A posterior predictive check")
        return plot_pair_checks(*pair_dependence(self, idata, np.random.default_rng(random_seed)))

    def plot_search(self) -> "Figure":
        """The score after each move of the structure search."""
        from latentia.plots.latent import plot_search

        if self.search_path is None:
            raise ValueError("This structure was given, not searched for. Use learn_structure.")
        return plot_search(self.search_path)
