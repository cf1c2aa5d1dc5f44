"""Where to look: checks, changes since the last run, and the findings that rank the groups."""
