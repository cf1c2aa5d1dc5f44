"""Cells -> numbers, dates and labels, once a column has seen them all."""
