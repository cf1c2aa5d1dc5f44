"""The layout of a text file or sheet: its header, and the rows that are not data."""
