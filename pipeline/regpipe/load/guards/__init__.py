"""Stops for what reads without a fault and would still give a wrong number."""
