"""What a run comes to, in one line and a ranked list. The report, the email and the terminal share it."""

from dataclasses import dataclass

import polars as pl

from regpipe.analyses import FINDINGS
from regpipe.report.groups import NAME, group_name
from regpipe.report.numbers import POOR_FIT, count
from regpipe.report.words.findings import meaning
from regpipe.runs.saved import SavedRun
from regpipe.schema.analysis import LOW_R_SQUARED
from regpipe.schema.names import beside_keys

MOST_COMMON = 5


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
    common: tuple[str, ...] = ()  # what many groups share, in whole sentences
    wrong_as_a_whole: bool = False

    @property
    def needs_attention(self) -> bool:
        return any((self.groups, self.left_out, self.same_input, self.input_notices, self.wrong_as_a_whole))

    @property
    def recorded(self) -> tuple[str, bool]:
        """For `run.json` and the list of runs."""
        return self.headline + "; the input is the previous run’s" * self.same_input, self.needs_attention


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
    )
    listed = first.collect().rows() if flagged and limit else []
    common, wrong = (_own_remarks(run), False) if run.partial else _common(run)
    poor = not (flagged or wrong or LOW_R_SQUARED in run.quieted) and _explains_little(run)
    notices, headline = run.manifest.data.attention, _headline(flagged, groups, bool(run.keys))
    if wrong:
        headline = f"{headline}, and many" if flagged else f"Many of the {groups:,} groups"
        headline += " share a fault"
    elif not flagged:
        headline += ", but the input does" if notices else ", but the model explains little" * poor
    return Verdict(
        headline,
        tuple(Attention(name, tuple(messages)) for _, name, messages in listed),
        flagged - len(listed),
        run.manifest.comparison.same_input,
        poor,
        notices,
        common,
        wrong,
    )


def _common(run: SavedRun) -> tuple[tuple[str, ...], bool]:
    if not run.has("common"):
        return (), False
    within = run.set_keys
    message = pl.col(beside_keys("message", run.keys))
    rows = run.table("common").sort(".attention", descending=True, maintain_order=True)
    said = rows.select(group_name(within) + ": " + message if within else message).to_series()
    more = [f"The table “common” has {len(said) - MOST_COMMON:,} more."] * (len(said) > MOST_COMMON)
    return (*said.head(MOST_COMMON), *more), bool(rows[".attention"].any())


def _own_remarks(run: SavedRun) -> tuple[str, ...]:
    """An owner may not see what is common, and hears of plain misfits in their groups that are no finding."""
    if not (run.keys and run.has("remarks")):
        return ()
    kind, slight = (pl.col(beside_keys(name, run.keys)) for name in ("finding", "slight"))
    own = run.scan("remarks").join(run.scan("findings"), on=run.keys, how="anti", nulls_equal=True)
    counts = own.filter(~slight).group_by(kind).agg(pl.len().alias(".count")).sort(kind).collect()
    said = ((meaning(FINDINGS[name].meaning, False), groups) for name, groups in counts.iter_rows())
    return tuple(f"In {count(groups, 'group')}, {text[0].lower()}{text[1:]}" for text, groups in said)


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
