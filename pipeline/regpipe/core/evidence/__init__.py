"""What the findings need to know of each group, beyond the standard diagnostics.

Every group gets the cheap measures, and only those that they mark get the dear ones. Nothing here depends
on the other groups in the block. docs/findings.md gives the reasoning.
"""
