"""Figures of a bank's items."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesfluid.analysis.evidence import gather
from bayesfluid.analysis.flaws import judge_items
from bayesfluid.arguments import check_prob
from bayesfluid.arrays import Array
from bayesfluid.bank.bands import Bands
from bayesfluid.bank.bank import BankLike, use_bank
from bayesfluid.bank.curves import Curves
from bayesfluid.bank.inputs import Items, item_ids, item_mask
from bayesfluid.bank.parameters import difficulty, draws_of, item_draws
from bayesfluid.errors import InputError
from bayesfluid.kinds.binomial import BINOMIAL
from bayesfluid.plots.canvas import BLUE, GREY, INK, MOST_PANELS, RED, chosen, difficulty_axis, label, panels
from bayesfluid.responses.read import Source

N_POINTS = 8
MISFIT = 0.15  # An item's free curve is drawn if it departs so far from the bank's, within the models' range.
SHORT_TEST = 50
MARKS: dict[str, dict[str, Any]] = {
    "anchors": {"facecolors": "none", "edgecolors": INK, "lw": 0.7},
    "flagged": {"color": RED, "marker": "X", "lw": 0},
}


def place(curves: Curves) -> tuple[Array, Array]:
    """Each item's difficulty and discrimination, at its posterior mean."""
    along = curves.ability[curves.benchmark, : curves.dimensions]
    slope = np.vecdot(curves.slope[:, : curves.dimensions], along)
    return difficulty(slope, curves.intercept), slope


def _span(ability: Array) -> Array:
    return np.linspace(ability.min(initial=-2.5) - 0.5, ability.max(initial=2.5) + 0.5, 100)


def _observed(bands: Bands, benchmark: int, item: int) -> tuple[Array, Array]:
    """The mean ability and the share right, in up to `N_POINTS` groups of about as many answers."""
    order = np.argsort(bands.ability[:, benchmark])
    order = order[bands.asked[order, item] > 0]
    asked = bands.asked[order, item]
    group = np.unique(N_POINTS * (asked.cumsum() - asked / 2) // asked.sum(), return_inverse=True)[1]
    size = np.bincount(group, asked)
    ability = np.bincount(group, asked * bands.ability[order, benchmark]) / size
    return ability, np.bincount(group, bands.right[order, item]) / size


def item_curves(
    bank: BankLike,
    items: Items | None = None,
    *,
    responses: Source | None = None,
    prob: float = 0.9,
    regraded: bool = False,
) -> Figure:
    """Items' curves with their bands, and the share right in groups of models of like ability.

    A bank's curve may be unable to fall. Where the answers call for another curve, the audit's is drawn dashed.

    Parameters
    ----------
    bank : ItemBank, path or name
    items : list of ids, or a table with `item`, optional
        Up to twelve are drawn. An audit stands for its flagged items. By default, six from easy to hard.
    responses : anything that `read_responses` takes, optional
        More answers for the points.
    prob, regraded
        As for `score`.

    Examples
    --------
    >>> bf.plots.item_curves(bank, ["sim/3", "sim/7"])
    """
    bank = use_bank(bank)
    tail = (1 - check_prob(prob)) / 2
    curves = bank.curves
    if items is None:
        at = np.argsort(-curves.intercept)[
            np.unique(np.linspace(0.05, 0.95, 6) * len(curves.ids) // 1).astype(int)
        ]
    else:
        item_mask(curves, ids := item_ids(items), "items")
        at = np.array([curves.position[item] for item in dict.fromkeys(ids) if item in curves.position])
    if not len(at):
        raise InputError("There is no item to draw: the list is empty, or the audit flags none.")
    figure_items = at[:MOST_PANELS]
    slopes, intercepts = item_draws(bank, items=figure_items)
    sampled = {name: draws_of(bank, name)[:, figure_items] for name in curves.kind.sampled()}
    bands = gather(bank, responses, regraded).observed
    judged = {
        benchmark: judge_items(curves, bands, benchmark) for benchmark in set(curves.benchmark[figure_items])
    }
    figure, grid = panels(curves.names(figure_items), 3, sharex=True, sharey=True)
    for panel, (axes, item) in enumerate(zip(grid, figure_items, strict=True)):
        benchmark = curves.benchmark[item]
        ability, share = _observed(bands, benchmark, item)
        span = _span(np.append(curves.pool @ curves.ability[benchmark], ability))
        # The item's draws take the place of a kind's items, on the last axis.
        kind = replace(curves.kind.take(item[None]), **{name: sampled[name][:, panel] for name in sampled})
        chances = kind.mean(span[:, None] * slopes[:, panel] + intercepts[:, panel])
        lower, middle, upper = np.quantile(chances, [tail, 0.5, 1 - tail], axis=1)
        axes.fill_between(span, lower, upper, color=BLUE, alpha=0.25, lw=0)
        axes.plot(span, middle, color=BLUE, label="the bank's curve")
        axes.set_ylim(-0.04, 1.04)
        if not len(ability):
            continue
        axes.plot(ability, share, "o", color=INK, ms=4, label="the models' answers")
        row = judged[benchmark].loc[item]
        seen = np.linspace(
            ability[0], ability[-1], len(span)
        )  # Beyond the answers, a free curve means nothing.
        free = BINOMIAL.mean(row["discrimination"] * seen + row["intercept"])
        gap = np.interp(ability, seen, free) - np.interp(ability, span, middle)
        if row["discrimination"] < 0 or np.abs(gap).max() > MISFIT:
            axes.plot(seen, free, "--", color=RED, label="the audit's curve, which may fall")
    lines = {line.get_label(): line for axes in grid for line in axes.lines}
    cut = f"The first {len(grid)} of {len(at):,}" if len(at) > len(grid) else None
    figure.legend(
        lines.values(),
        map(str, lines),
        title=cut,
        loc="outside upper center",
        ncols=2,
        frameon=False,
    )
    return label(figure, "ability", "expected score, 0 to 1" if curves.ranges else "chance of a right answer")


def item_map(
    bank: BankLike,
    *,
    flagged: Items | None = None,
    anchors: Items | None = None,
    benchmark: str | None = None,
) -> Figure:
    """Discrimination against difficulty, a panel a benchmark. Far difficulties are drawn compressed.

    `flagged` takes an audit and `anchors` the table of `select_anchors`, or either a list of ids.

    Examples
    --------
    >>> bf.plots.item_map(bank, flagged=bf.audit(bank), anchors=bf.select_anchors(bank, 50))
    """
    bank = use_bank(bank)
    curves = bank.curves
    names = chosen(bank, benchmark)
    x, y = place(curves)
    given = {"anchors": anchors, "flagged": flagged}
    marks = {kind: item_mask(curves, ids, kind) for kind, ids in given.items() if ids is not None}
    marks = {kind: mask for kind, mask in marks.items() if mask.any()}
    figure, grid = panels(names, sharex=True, sharey=True)
    drawn = [curves.benchmarks.index(name) for name in names[: len(grid)]]
    for axes, at in zip(grid, drawn, strict=True):
        own = curves.membership[at]
        size = np.clip(400 / np.sqrt(own.sum() * len(grid)), 2, 20)
        axes.scatter(x[own], y[own], size, BLUE, alpha=0.4, lw=0, rasterized=True, clip_on=False)
        for kind, mask in marks.items():
            axes.scatter(x[own & mask], y[own & mask], 12 + size, label=kind, clip_on=False, **MARKS[kind])
    difficulty_axis(grid[0], "x", x[np.isin(curves.benchmark, drawn)], 16 if len(grid) == 1 else 10)
    if marks:
        figure.legend(
            *grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
        )
    return label(figure, "difficulty (compressed far from 0)", "discrimination")


def information(bank: BankLike, *, benchmark: str | None = None) -> Figure:
    """How precisely the bank can measure each ability, above a rug of the pool's abilities.

    The standard error is one over the root of Fisher's information, with any other dimensions known.

    Examples
    --------
    >>> bf.plots.information(bank)
    """
    bank = use_bank(bank)
    curves = bank.curves
    names = chosen(bank, benchmark)
    slopes = place(bank.curves)[1]
    figure, grid = panels(names, sharex=True, sharey=True)
    for axes, at in zip(grid, map(curves.benchmarks.index, names), strict=False):
        members = curves.members[at]
        span = _span(pool := curves.pool @ curves.ability[at])
        kind = curves.kind.take(members)
        chance = kind.mean(span[:, None] * slopes[members] + curves.intercept[members])
        each = (
            np.sort((kind.sensitivity(chance) * slopes[members]) ** 2 * chance * (1 - chance), axis=1) + 1e-12
        )
        lines = {"all items": (each.sum(axis=1), INK)}
        if len(members) > SHORT_TEST:
            lines[f"the best {SHORT_TEST}"] = each[:, -SHORT_TEST:].sum(axis=1), BLUE
            lines[f"{SHORT_TEST} at random"] = SHORT_TEST * each.mean(axis=1), RED
        for name, (total, colour) in lines.items():
            axes.semilogy(span, total, color=colour, label=name)
        axes.plot(
            pool, 0 * pool + 0.03, "|", color=GREY, transform=axes.get_xaxis_transform(), label="the pool"
        )
    named = {str(line.get_label()): line for axes in grid for line in axes.lines}
    figure.legend(
        named.values(), named, loc="outside upper center", ncols=4, frameon=False, columnspacing=1.2
    )
    return label(figure, "ability", "information (1 / squared standard error)")
