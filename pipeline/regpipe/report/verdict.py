"""What a run comes to, in one line and a ranked list. The report, the email and the terminal share it."""

from dataclasses import dataclass

import polars as pl

from regpipe.report.groups import NAME, group_name
from regpipe.report.numbers import POOR_FIT, count
from regpipe.runs.saved import SavedRun


@dataclass(frozen=True)
class Attention:
    """A group with findings."""

    name: str
    messages: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    headline: str
    groups: tuple[Attention, ...]  # most in need of attention first
    left_out: int  # groups with findings beyond the limit
    same_input: bool
    explains_little: bool  # in most groups, though none has a finding
    input_notices: tuple[str, ...] = ()  # those that bear on the numbers

    @property
    def needs_attention(self) -> bool:
        return bool(self.groups or self.left_out or self.same_input or self.input_notices)


def verdict(run: SavedRun, limit: int = 20) -> Verdict:
    findings = run.scan("findings")
    flagged = findings.select(pl.col(".rank").n_unique()).collect().item()
    groups = run.scan("glance").select(pl.len()).collect().item()
    if run.keys and flagged:  # a finding can be about a group that the run no longer has
        gone = findings.join(run.scan("glance"), on=run.keys, how="anti", nulls_equal=True)
        groups += gone.select(pl.col(".rank").n_unique()).collect().item()
    first = (
        findings.filter(pl.col(".rank").rank("dense") <= limit)
        .with_columns(group_name(run.keys))
        .group_by(".rank")
        .agg(pl.col(NAME).first(), "message")
        .sort(".rank")
        .collect()
    )
    poor = not flagged and _explains_little(run)
    notices = run.manifest.data.attention
    but = ", but the input does" if notices and not flagged else ", but the model explains little" * poor
    return Verdict(
        _headline(flagged, groups, bool(run.keys)) + but,
        tuple(Attention(name, tuple(messages)) for _, name, messages in first.iter_rows()),
        flagged - first.height,
        run.manifest.comparison.same_input,
        poor,
        input_notices=notices,
    )


def _explains_little(run: SavedRun) -> bool:
    typical = (
        run.scan("glance").filter(pl.col("df") > 0).select(pl.col("r_squared").median()).collect().item()
    )
    return typical is not None and typical < POOR_FIT


def _headline(flagged: int, groups: int, grouped: bool) -> str:
    if not grouped:
        return "The fit needs attention" if flagged else "Nothing in the fit needs attention"
    if groups == 1:
        return "The one group needs attention" if flagged else "The one group needs no attention"
    if not flagged:
        return f"None of the {count(groups, 'group')} needs attention"
    return f"{flagged:,} of {count(groups, 'group')} {'needs' if flagged == 1 else 'need'} attention"
