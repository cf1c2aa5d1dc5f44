"""Numbers and elapsed times, as people write them."""

import polars as pl

from regpipe.load.cells.text import quick_then_slow, unmarked

SIGN = r"%|‰|(?:US|[ACRS]|NZ|HK)?\p{Sc}|EUR|USD|GBP|CHF"
LIMIT = r"^[<>≤≥]=? *"  # before a value that is known only to lie beyond a limit
# 25:30, 1:02:03.5, and with days in front: 1.03:00:00, 1:03:00:00, 1 day, 3:00:00.
ELAPSED = (
    r"^(?<minus>-)?(?:(?<days>\d+)(?:[-.:]| ?d(?:ays?)?,? ?| ))??"
    r"(?<first>\d+):(?<second>[0-5]\d)(?::(?<third>[0-5]\d))?(?<fraction>[.,]\d+)?$"
)


def bare_numbers(text: pl.Series, point: str) -> pl.Series:
    if point == ",":
        text = text.str.replace(".", "!", literal=True).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def numbers(text: pl.Series, point: str) -> pl.DataFrame:
    quick = unmarked(bare_numbers(text, point))
    return quick_then_slow(text, quick, lambda rest: _dressed_numbers(rest, point))


def _dressed_numbers(text: pl.Series, point: str) -> pl.DataFrame:
    """Thousands separators, signs, and the minus of typesetters and accountants."""
    group = "[, '’]" if point == "." else "[. '’]"
    whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    if point == ".":
        whole += r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs and crores
    cell, bare = pl.col("cell"), pl.col("bare")
    return (
        text.to_frame("cell")
        # NFKC folds full-width digits and odd spaces, but would also make 102 of 10².
        .with_columns(
            pl.when(~cell.str.contains(r"\p{No}"))
            .then(cell.str.normalize("NFKC").str.replace_all("[−–‐]", "-"))
            .alias("cell")
        )
        .with_columns(
            mark=cell.str.extract(f"({SIGN})").fill_null(""),
            bare=cell.str.replace(rf"^([-+(]?) ?(?:{SIGN}) ?|(?: ?(?:{SIGN}))(\)?)$", "${1}${2}").str.replace(
                r"^\( ?(.*?) ?\)$|^(.*)-$", "-${1}${2}"
            ),
        )
        .select(
            value=pl.when(bare.str.contains(rf"^[-+]?(?:{whole})(?:[{point}][0-9]*)?(?:[eE][-+]?[0-9]+)?$"))
            .then(bare.str.replace_all(group, "").str.replace(",", ".", literal=True))
            .cast(pl.Float64, strict=False),
            mark="mark",
        )
    )


def elapsed(text: pl.Series, two_parts: str) -> pl.DataFrame:
    """In days. `two_parts` says whether 01:30 is "h:mm" or "mm:ss"."""
    days, first, second, third = (
        pl.col(part).cast(pl.Float64, strict=False) for part in ("days", "first", "second", "third")
    )
    fraction = pl.col("fraction").str.replace(",", ".").cast(pl.Float64).fill_null(0)
    seconds = (
        pl.when(third.is_not_null())
        .then(3600 * first + 60 * second + third + fraction)
        .otherwise((60 * first + second + fraction) * (60 if two_parts == "h:mm" else 1))
    )
    has_days = days.is_not_null()
    value = pl.when(~has_days | ((first < 24) & (third.is_not_null() | (two_parts == "h:mm")))).then(
        (seconds + 86_400 * days.fill_null(0))
        / 86_400
        * pl.when(pl.col("minus") == "-").then(-1).otherwise(1)
    )
    parts = text.replace("0", "0:00").str.extract_groups(ELAPSED).struct.unnest()
    return unmarked(parts.select(value).to_series())
