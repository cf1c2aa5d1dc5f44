"""The groups side by side: a forest plot, their lines on shared axes, and whether they could be pooled."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from regpipe.formula import Term
from regpipe.report import rows
from regpipe.report.content import GroupPage, ReportSection
from regpipe.report.fitted import CURVE_POINTS, X, cells_of, curves, fits_of
from regpipe.report.groups import ANCHOR, GROUP, KEY_SEPARATOR, NAME, RANK, SPOKEN, attach, group_name
from regpipe.report.model_kind import ModelKind
from regpipe.report.numbers import count, digits_for, number, percent
from regpipe.report.pdf.measure import shortened
from regpipe.report.plots.of_group import floats, response_axis
from regpipe.report.plots.plot import (
    ALERT,
    FIT,
    HALF,
    SERIES,
    WIDE,
    Axis,
    Floats,
    Layer,
    Line,
    Marks,
    Name,
    Plot,
    Points,
    Rule,
    Style,
    segments,
)
from regpipe.report.sections import Subject
from regpipe.report.words.labels import Labels

MOST_FORESTS, MOST_NAMED, MOST_INTERVALS, MOST_LINES, MOST_PICKED_OUT = 4, 30, 160, 150, 4
MOST_SETS = 4
SET = ".set"
HEIGHT = 52  # mm


@dataclass(frozen=True)
class Estimates:
    """One coefficient, in every group where it means the same."""

    title: str
    groups: pl.DataFrame  # with estimate, conf_low, conf_high and std_error


def comparable(subject: Subject) -> list[Estimates]:
    """The coefficients that most groups have; slopes before the rest."""
    run, shape, groups, formula = subject.run, subject.shape, subject.groups, subject.shape.formula
    if shape.is_curve and not shape.has_slope:  # no one term of a curve says much by itself
        return []
    estimated = run.scan("coefficients").filter(pl.col("estimate").is_not_null())
    common = (
        estimated.with_row_index(".at")
        .group_by("term", "reference")
        .agg(pl.len(), pl.col(".at").min())
        .sort("len", ".at", descending=[True, False])
        .unique("term", keep="first", maintain_order=True)
        .head(1_000)
        .collect()
    )
    # Each group has its own orthogonal polynomials.
    own_basis = [v.label for v in formula.variables if v.kind == "poly" and not v.raw]
    slopes = {v.label: v for v in formula.variables if v.kind == "value" and v not in shape.factors}
    terms = [
        (term, reference)
        for term, reference, fellows in common.select("term", "reference", "len").iter_rows()
        if (term != "(Intercept)" or not formula.terms)
        and not any(label in term for label in own_basis)
        and fellows >= min(2, groups.height)
    ]
    found = []
    for term, reference in sorted(terms, key=lambda each: each[0] not in slopes)[:MOST_FORESTS]:
        own = estimated.filter(pl.col("term") == term, pl.col("reference").eq_missing(reference))
        own = attach(own, groups, run.keys).select(GROUP, "estimate", "std_error", "conf_low", "conf_high")
        title = _title(shape, subject.labels, term, reference)
        named = groups.select(GROUP, NAME, RANK, ANCHOR, SPOKEN)
        found.append(Estimates(title, own.collect().join(named, on=GROUP, maintain_order="left")))
    return found


def _title(shape: ModelKind, labels: Labels, term: str, reference: str | None) -> str:
    formula = shape.formula
    if not formula.terms:
        return term if formula.offsets else "Mean"
    if shape.has_slope:
        return "Slope" if not shape.shares_columns(formula.variables[0]) else term
    # Longest first: the label of one factor may start another's.
    for variable in sorted(formula.variables, key=lambda each: -len(each.label)):
        if not term.startswith(variable.label):
            continue
        alone = sum(variable in each.variables for each in formula.terms) == 1
        alone = alone and Term((variable,)) in formula.terms and not shape.shares_columns(variable)
        name, level = labels.name(variable.argument), term.removeprefix(variable.label)
        if alone and variable in shape.factors and reference is not None:
            return f"{name}: {level} against {reference}"
        if alone and variable.kind == "value" and variable not in shape.factors and not level:
            return f"Slope on {name}"
        break
    return term if reference is None else f"{term} against {reference}"


def across(subject: Subject, estimates: list[Estimates], pages: list[GroupPage]) -> ReportSection | None:
    """With `compare_within`, for each of the first few sets of groups by itself."""
    run, labels, within = subject.run, subject.labels, subject.run.set_keys
    if not within:
        return _side_by_side(subject, estimates, pages)
    fellows = subject.groups.filter(pl.len().over(within) > 1).with_columns(group_name(within).alias(SET))
    names, plots = fellows[SET].unique(maintain_order=True), []
    for name in names.head(MOST_SETS):
        own = fellows.filter(pl.col(SET) == name)
        theirs = [
            replace(each, groups=each.groups.join(own, on=GROUP, how="semi", maintain_order="left"))
            for each in estimates[:1]
        ]
        if section := _side_by_side(replace(subject, groups=own), theirs, pages):
            plots += [
                replace(plot, width=HALF, caption=f"{shortened(name, 40)}. {plot.caption}")
                for plot in section.plots
            ]
    said = f"Groups are compared only within each {' and '.join(map(labels.name, run.model.compare_within))}"
    said += f"; the plots show {MOST_SETS} of {len(names):,}." if len(names) > MOST_SETS else "."
    return ReportSection("across", "Across groups", [said], plots) if plots else None


def _side_by_side(
    subject: Subject, estimates: list[Estimates], pages: list[GroupPage]
) -> ReportSection | None:
    shape = subject.shape
    estimates = [each for each in estimates if each.groups.height > 1]
    # A few lines each get a colour, which is then theirs in the forest plot too.
    fitted = subject.groups.filter(pl.col("df") > 0)
    few = shape.is_curve and fitted.height <= len(SERIES)
    colours = dict(zip(fitted[GROUP].sort(), SERIES, strict=False)) if few else {}
    plots = [_forest(shape, subject.labels, each, colours) for each in estimates]
    if shape.is_curve and fitted.height > 1:
        lines = _shared_lines(replace(subject, groups=fitted), estimates, pages, colours)
        plots.insert(1, replace(lines, height=plots[0].height) if plots else lines)
    if len(plots) == 1:
        plots = [replace(plots[0], width=WIDE, height=max(plots[0].height, 40))]
    ranked = len(estimates) == 1 and estimates[0].groups.height > MOST_NAMED
    return (
        ReportSection("across", "Across groups", [_range(estimates[0])] if ranked else [], plots)
        if plots
        else None
    )


def _range(estimates: Estimates) -> str:
    ordered = estimates.groups.sort("estimate", maintain_order=True)
    digits = digits_for(ordered["estimate"][-1], float(np.ptp(floats(ordered, "estimate"))), 3)
    low, high = (f"{number(ordered['estimate'][end], digits)} for {ordered[SPOKEN][end]}" for end in (0, -1))
    median = float(np.median(floats(ordered, "estimate")))
    return f"{estimates.title}: from {low} to {high}, with a median of {number(median, digits)}."


def _forest(shape: ModelKind, labels: Labels, estimates: Estimates, colours: dict[int, Style]) -> Plot:
    ordered = estimates.groups.sort("estimate", maintain_order=True).with_row_index(".place")
    total = ordered.height
    shown = _evenly(ordered, MOST_INTERVALS)
    shown = pl.concat([shown, ordered.drop_nulls(RANK).sort(RANK).head(MOST_NAMED)]).unique(
        GROUP, maintain_order=True
    )
    estimate, low, high, place = (floats(shown, c) for c in ("estimate", "conf_low", "conf_high", ".place"))
    left, right = _forest_range(floats(ordered, "estimate"), np.r_[low, high])
    beyond = (estimate < left) | (estimate > right)
    flagged, named = shown[RANK].is_not_null().to_numpy(), total <= MOST_NAMED
    layers: list[Layer] = [Rule(x=0)] if left <= 0 <= right else []
    series = [(shown[GROUP].to_numpy() == group, style) for group, style in colours.items()]
    for own, style in series or ((~flagged, FIT), (flagged, ALERT)):
        across = segments(low[own].clip(left, right), high[own].clip(left, right))
        weight = (0.4, 1) if named else (0.2, 0.45)
        layers.append(Line(across, segments(place[own], place[own]), Style(style.colour), *weight))
        size = 1.9 if named else 0.8 if style is FIT else 1.3
        for side, marker in ((~beyond, style.marker), (estimate < left, "<"), (estimate > right, ">")):
            at = estimate[own & side].clip(left, right), place[own & side]
            layers.append(
                Points(*at, Style(style.colour, marker), 1.8 if marker in "<>" else size, opacity=1)
            )
    if series:
        layers.append(Marks(estimate[flagged].clip(left, right), place[flagged], ()))
    if named:
        names = tuple(Name(*row) for row in shown.select(".place", NAME, ANCHOR).iter_rows())
        side_axis = Axis(
            KEY_SEPARATOR.join(map(labels.title, shape.model.group_by)),
            names=names,
            limits=(-0.7, total - 0.3),
        )
    else:
        side_axis = Axis("Groups, ranked")
    notes = [
        f"{shown.height:,} of {count(total, 'group')}, spread over the ranking."
        if shown.height < total
        else "",
        f"{'Rings' if series else 'Diamonds'} mark groups that need attention." if flagged.any() else "",
        "Arrows point to groups off the scale." if beyond.any() else "",
        "Some intervals run past the edge." if (~beyond & ((low < left) | (high > right))).any() else "",
    ]
    return Plot(
        f"{shortened(estimates.title, 19)}, with {percent(shape.model.level)} intervals",
        Axis(_estimate_title(shape, labels, estimates.title)),
        side_axis,
        tuple(layers),
        HALF,
        max(HEIGHT if shape.is_curve else 30, 3.4 * total) if named else HEIGHT,
        " ".join(filter(None, notes)),
    )


def _forest_range(estimates: Floats, bounds: Floats) -> tuple[float, float]:
    """Wide enough for the estimates and most intervals, but one wild group must not squash the rest."""
    bounds = bounds[np.isfinite(bounds)]
    known = np.r_[estimates, bounds]
    share = 0.2 if len(estimates) <= MOST_NAMED else 0.05
    low, high = np.quantile(estimates, [share, 1 - share], method="nearest")
    if bounds.size:
        inner = np.quantile(bounds, [share, 1 - share], method="nearest")
        low, high = min(low, inner[0]), max(high, inner[1])
    reach = 3 * (high - low) or np.inf
    near = known[(known >= low - reach) & (known <= high + reach)]
    left, right = float(near.min()), float(near.max())
    # Zero is the natural yardstick, where it is not far off.
    return (min(left, 0), max(right, 0)) if min(abs(left), abs(right)) < right - left else (left, right)


def _estimate_title(shape: ModelKind, labels: Labels, title: str) -> str:
    if title == "Mean":
        return labels.title(shape.formula.response)
    if title != "Slope":
        return "Estimate"
    x, y = shape.formula.variables[0].argument, shape.formula.response
    return f"{labels.unit(y) or labels.name(y)} {'per day' if labels.is_dated(x) else labels.per(x)}"


def _evenly(ordered: pl.DataFrame, most: int) -> pl.DataFrame:
    return ordered[np.linspace(0, ordered.height - 1, min(most, ordered.height)).round().astype(int)]


def _shared_lines(
    subject: Subject, estimates: list[Estimates], pages: list[GroupPage], colours: dict[int, Style]
) -> Plot:
    run, shape, labels, fitted = subject.run, subject.shape, subject.labels, subject.groups
    few = bool(colours)
    picked = fitted.sort(GROUP) if few else fitted.drop_nulls(RANK).sort(RANK).head(MOST_PICKED_OUT)
    spread = _evenly(estimates[0].groups.sort("estimate") if estimates else fitted, MOST_LINES)
    shown = fitted.filter(pl.col(GROUP).is_in([*spread[GROUP], *picked[GROUP]]))
    fits = fits_of(run, shown)
    lines = curves(run, shape, fits, cells_of(run, shape, fits, shown, rows.rows_of(run, shown)), shown)
    stride = CURVE_POINTS - 1 if shape.is_straight else 1 if few else 3
    x, y, owner = (floats(lines, c).reshape(-1, CURVE_POINTS)[:, ::stride] for c in (X, ".fitted", GROUP))
    lifted = np.full((len(x), 1), np.nan)
    layers: list[Layer] = []
    if not few:
        layers.append(Line(np.hstack([x, lifted]).ravel(), np.hstack([y, lifted]).ravel(), FIT, 0.15, 0.4))
    pens = colours.values() or [replace(each, colour=ALERT.colour, marker="") for each in SERIES]
    styles = list(zip(picked[GROUP], picked[SPOKEN], pens, strict=False))
    anchors = dict(picked.select(GROUP, ANCHOR).iter_rows())
    scatter = {page.anchor: page.plots[0].layers for page in pages if page.plots}
    for group, _, style in styles if few else ():
        for layer in scatter.get(anchors[group], ()):
            if isinstance(layer, Points):
                layers.append(
                    Points(layer.x, layer.y, replace(style, hollow=layer.style.hollow), opacity=0.45)
                )
    layers += [Line(x[owner == group], y[owner == group], style, 0.55) for group, _, style in styles]
    (column,), response = shape.number_columns, shape.formula.response
    notes = [
        f"{shown.height:,} of {count(fitted.height, 'group')}." if shown.height < fitted.height else "",
        "Those most in need of attention are picked out." if styles and not few else "",
    ]
    return Plot(
        f"The fitted {'lines' if shape.is_straight else 'curves'} on shared axes",
        Axis(labels.title(column), labels.is_dated(column)),
        response_axis(labels, response),
        tuple(layers),
        HALF,
        HEIGHT,
        " ".join(filter(None, notes)),
        tuple((name, style) for _, name, style in styles),
    )
