"""The figures of comparisons and studies."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from latentia.plots.style import (
    MARKERS,
    as_text,
    empty_figure,
    group_colour,
    label_ticks,
    new_figure,
    shared_legend,
)

# Each criterion's column, that of its error, its factor to the scale of a log probability, and its title.
CRITERIA = [
    ("bic", None, -0.5, "-BIC / 2"),
    ("elpd_loo", "loo_difference_se", 1, "LOO"),
    ("log_evidence", "evidence_error", 1, "log evidence"),
]
FOLD_SCORES = {"accuracy": "accuracy", "log_prob": "log probability of a row", "score": "best score of a row"}
MOST_ROWS_SHOWN = 400  # of a heat map of pairs; more would be finer than its pixels


def plot_comparison(table: pd.DataFrame) -> Figure:
    """One panel for each criterion in `Comparison.table`."""
    criteria = [criterion for criterion in CRITERIA if criterion[0] in table]
    figure = new_figure(2.6 + 2.7 * len(criteria), 1.5 + 0.3 * len(table))
    panels, lines = figure.subplots(1, len(criteria), squeeze=False, sharey=True)[0], np.arange(len(table))
    for axes, (column, error, factor, title) in zip(panels, criteria, strict=True):
        scores = factor * table[column].to_numpy()
        gaps, best = scores - scores.max(), scores.argmax()
        axes.axvline(0, color="0.6", lw=0.6)
        errors = None if error is None else 2 * table[error].to_numpy()
        axes.errorbar(gaps, lines, xerr=errors, fmt="o", color=group_colour(0))
        axes.plot(0, best, "D", ms=7, color=group_colour(3), zorder=3)
        for line, gap in enumerate(gaps):
            text = "best" if line == best else f"{gap:,.1f}"
            axes.annotate(
                text, (gap, line), xytext=(0, 6), textcoords="offset points", ha="center", fontsize=7
            )
        axes.margins(x=0.12)
        axes.tick_params(axis="x", labelsize=8)
        axes.set_title(title, fontsize=10)
    panels[0].set_yticks(lines, [as_text(name) for name in table.index])
    panels[0].set(ylim=(len(table) - 0.5, -0.8), ylabel=table.index.name)
    bars = any(error for _, error, _, _ in criteria)
    figure.supxlabel(f"nats below the best{', with two standard errors' * bars}", fontsize=9)
    return figure


def plot_class_counts(table: pd.DataFrame) -> Figure:
    """The elbow of the information criteria, beside the probability of each number of classes."""
    table, figure = table.sort_index(), new_figure(8.4, 3.6)
    elbow, bars = figure.subplots(1, 2, sharex=True)
    for number, (column, label) in enumerate({"bic": "BIC", "abic": "adjusted BIC", "aic": "AIC"}.items()):
        values, style = table[column], {"color": group_colour(number), "marker": MARKERS[number]}
        elbow.plot(values, label=label, ms=4, **style)
        elbow.plot(values.idxmin(), values.min(), ms=11, mfc="none", **style)
    elbow.set(xlabel="classes", title="information criteria (the lowest is outlined)", xticks=table.index)
    elbow.ticklabel_format(axis="y", useOffset=False)
    elbow.legend(frameon=False, fontsize=8)
    bars.bar_label(bars.bar(table.index, table["probability"], color=group_colour(0)), fmt="%.2f", fontsize=8)
    source = "the evidence" if "log_evidence" in table else "BIC"
    bars.set(xlabel="classes", title=f"probability, from {source}", ylim=(0, 1.08))
    for axes in elbow, bars:
        axes.title.set_fontsize(10)
    return figure


def plot_null(null: np.ndarray, observed: float, statistic: str, title: str) -> Figure:
    """An observed value far beyond the null is marked at the edge, so that the null stays in view."""
    null = null[np.isfinite(null)]
    if not len(null):
        return empty_figure("No replicate has a finite statistic")
    figure = new_figure(6.5, 3.6)
    axes, reach = figure.add_subplot(), null.max() + 1.5 * max(np.ptp(null), 1)
    axes.hist(null, bins=int(np.clip(len(null) // 5, 5, 40)), color=group_colour(0), label="under the null")
    name = f"observed: {observed:,.1f}{' (off the scale)' if observed > reach else ''}"
    style = "--" if observed > reach else "-"
    axes.axvline(min(observed, reach), color=group_colour(3), lw=2, ls=style, label=name)
    axes.set(xlabel=statistic, ylabel="replicates", title=title)
    axes.locator_params(axis="y", integer=True)
    shared_legend(figure, 2)
    return figure


def plot_folds(folds: pd.DataFrame) -> Figure:
    """One panel for each score in `CrossValidation.folds`."""
    columns = [column for column in FOLD_SCORES if column in folds and folds[column].notna().any()]
    if not columns:
        return empty_figure("No fold found a bicluster")
    figure = new_figure(1.5 + 3.8 * len(columns), 3.2)
    for axes, column in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
        known = folds[folds[column].notna()]
        mean = np.average(known[column], weights=known["rows"])
        axes.axhline(mean, color="0.6", lw=1)
        axes.plot(known[column], "o", color=group_colour(0), ms=5 if len(folds) < 100 else 2)
        axes.set(xlabel="fold", title=f"{FOLD_SCORES[column]}: mean {mean:.3g}")
        axes.locator_params(axis="x", integer=True)
        if column == "accuracy":
            axes.set_ylim(-0.04, 1.04)
    return figure


def plot_sensitivity(table: pd.DataFrame) -> Figure:
    """One panel for each setting in `Sensitivity.table`."""
    settings = table.groupby(level="setting", sort=False)
    figure = new_figure(2 + 2.8 * len(settings), 3.5)
    panels = figure.subplots(1, len(settings), squeeze=False, sharey=True)[0]
    for axes, (setting, part) in zip(panels, settings, strict=True):
        for number, (column, marker) in enumerate(zip(part.filter(like="agreement"), "os", strict=False)):
            label = column.replace("_", " ")
            axes.plot(part[column].to_numpy(), marker=marker, color=group_colour(number), label=label)
        ticks = [f"{str(value).removesuffix('.0')} ({count})" for (_, value), count in part["groups"].items()]
        label_ticks(axes, "x", ticks)
        axes.tick_params(axis="x", labelrotation=0 if len(part) < 7 else 90, labelsize=8)
        axes.set(xlabel=f"{as_text(setting)} (groups found)", xlim=(-0.5, len(part) - 0.5))
    lowest = min(0, table["row_agreement"].min())
    panels[0].set(ylim=(lowest - 0.04, 1.04), ylabel="agreement with the baseline")
    shared_legend(figure, 2)
    return figure


def plot_together(panels: dict[str, tuple[pd.DataFrame, pd.Series]]) -> Figure:
    """Heat maps of how often pairs stay together. Each has the groups by which its lines are sorted."""
    figure = new_figure(1.2 + 4.6 * len(panels), 4.8)
    grid = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, (shares, groups)) in zip(grid, panels.items(), strict=True):
        image = axes.imshow(shares.to_numpy(), cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
        axes.set_facecolor("0.85")  # for pairs that were never drawn together
        names, starts, sizes = np.unique(groups.to_numpy(), return_index=True, return_counts=True)
        for start, size in zip(starts[names >= 0] - 0.5, sizes[names >= 0], strict=True):
            axes.add_patch(Rectangle((start, start), size, size, fill=False, color=group_colour(1), lw=1.2))
        if title == "items":
            label_ticks(axes, "x", shares.index)
            label_ticks(axes, "y", shares.index)
        else:
            ticks = starts + sizes / 2 - 0.5, ["none" if name < 0 else str(name) for name in names]
            axes.set_xticks(*ticks)
            axes.set_yticks(*ticks)
        axes.set_title(f"{title}, by their group in the whole table", fontsize=10)
    figure.colorbar(image, ax=grid, shrink=0.7, label="share of resamples together")
    return figure
