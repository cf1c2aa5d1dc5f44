"""Least squares for many groups at once, on NumPy arrays. It knows no frames, files or config.

Groups of like size are stacked in a block (see `blocks`), and the group is the first axis of every array:

    (groups,)                 a number for each group
    (groups, rows)            a response, weights, residuals
    (groups, columns)         estimates
    (groups, columns, rows)   a design matrix, transposed so that each column is contiguous

Undefined numbers are NaN.
"""
