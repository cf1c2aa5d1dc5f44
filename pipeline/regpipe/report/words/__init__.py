"""Numbers, names and fits in words and as tables of text."""
