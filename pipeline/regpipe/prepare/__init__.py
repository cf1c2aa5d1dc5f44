"""Steps between reading a table and fitting it."""
