"""The rows that a fit did not use, in words."""

from collections.abc import Mapping

from regpipe.analyses import SET_ASIDE


def unused(rows: Mapping[str, int], most: int, details: Mapping[str, str] | None = None) -> list[str]:
    """From counts by reason. Rows that an analysis sets aside, such as unknowns, are no fault."""
    phrases = []
    for verb, aside in (("set aside", True), ("excluded", False)):
        own = [
            reason for reason in sorted(rows, key=lambda each: -rows[each]) if (reason in SET_ASIDE) == aside
        ]
        listed = [
            f"{reason}: {details[reason] if details and not aside else f'{rows[reason]:,}'}"
            for reason in own[:most]
        ]
        if own:
            more = "; and others" * (len(own) > most)
            phrases.append(f"{sum(rows[reason] for reason in own):,} {verb} ({'; '.join(listed)}{more})")
    return phrases
