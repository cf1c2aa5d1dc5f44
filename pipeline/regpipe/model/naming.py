"""The name of each group's coefficients, as R gives them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from regpipe.formula import Variable
from regpipe.model.design import Design, Shape, Slot
from regpipe.model.groups import GROUP
from regpipe.model.ragged import Ragged
from regpipe.model.usable_rows import Learned

INTERCEPT = "(Intercept)"


def coefficient_names(
    design: Design, learned: Learned, shapes: Sequence[Shape], columns: Ragged
) -> pl.LazyFrame:
    """A row for each coefficient: `.group`, `term`, `reference`, `.term_index` and `.levels`."""
    slots = [slot for shape in shapes for slot in shape.slots]
    slot_of, first = np.empty(columns.size, np.uint32), 0
    for shape in shapes:
        slot_of[columns.places(shape.groups)] = first + np.arange(len(shape.slots))
        first += len(shape.slots)

    # A name is its fixed stretches of text, with a level of a factor after each but the last.
    depth = max(
        (sum(v in design.factors for v in term.variables) for term in design.formula.terms), default=0
    )
    stretches = [_stretches(design, slot, depth) for slot in slots]
    texts = [
        pl.Series([each[k] for each in stretches], dtype=pl.String).gather(slot_of) for k in range(depth + 1)
    ]
    term_index = pl.Series([slot.term if slot.term >= 0 else None for slot in slots], dtype=pl.Int32)
    names = pl.LazyFrame({GROUP: columns.owner, ".term_index": term_index.gather(slot_of)})
    if not depth:
        return names.with_columns(
            term=texts[0], reference=pl.lit(None, pl.String), **{".levels": pl.lit([], pl.List(pl.String))}
        )

    labels = pl.concat([levels.table[".level"] for levels in learned.levels.values()])
    counts = np.array([levels.counts for levels in learned.levels.values()])
    starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
    factors = np.array([_factors(design, slot, depth) for slot in slots], np.intp).reshape(-1, depth, 3)
    levels, references = [], []
    for factor, code, contrasted in factors[slot_of].transpose(1, 2, 0):
        start = starts[factor, columns.owner]
        levels.append(pl.when(pl.Series(factor >= 0)).then(labels.gather(start * (factor >= 0) + code)))
        references.append(pl.when(pl.Series(contrasted > 0)).then(labels.gather(start * (factor >= 0))))
    pieces = [each for text, level in zip(texts, levels, strict=False) for each in (pl.lit(text), level)]
    return names.with_columns(
        pl.concat_str(*pieces, pl.lit(texts[-1]), ignore_nulls=True).alias("term"),
        pl.concat_str(references, separator=":", ignore_nulls=True).replace("", None).alias("reference"),
        pl.concat_list(levels).list.drop_nulls().alias(".levels"),
    )


def _stretches(design: Design, slot: Slot, depth: int) -> list[str]:
    stretches = ["" if slot.parts else INTERCEPT]
    for position, (variable, index) in enumerate(slot.parts):
        stretches[-1] += ":" * (position > 0) + _prefix(variable, index)
        if variable in design.factors:
            stretches.append("")
    return stretches + [""] * (depth + 1 - len(stretches))


def _prefix(variable: Variable, index: int) -> str:
    return f"{variable.label}{index + 1}" if variable.degree > 1 else variable.label


def _factors(design: Design, slot: Slot, depth: int) -> list[tuple[int, int, bool]]:
    """For each factor in the slot: which it is, its level, and whether that is set against a reference."""
    found = [
        (design.factors.index(variable), code, (slot.term, variable) in design.contrasted)
        for variable, code in slot.parts
        if variable in design.factors
    ]
    return found + [(-1, 0, False)] * (depth - len(found))
