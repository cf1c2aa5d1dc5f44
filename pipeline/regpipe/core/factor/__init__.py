"""A design with a large factor, whose columns are never written out.

The levels' indicators are orthogonal as they stand, so their part of the decomposition is known. It comes
first, whatever the formula's order, and the usual one runs on what the levels leave of the other columns.
"""
