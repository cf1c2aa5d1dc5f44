"""Files and databases -> typed Polars frames.

Each input is read once, in pieces, with text left as text. Every piece is shown to the columns that the
config names and then put by. Only when all are in does a column decide how it is spelled, so no type rests
on the first rows, and a table of any size takes the same path.
"""

from regpipe.load.cells.text import as_text, cleaned
from regpipe.load.request import Request
from regpipe.load.source import AttentionNotice, UnsettledError
from regpipe.load.typed import TypedInput, read_in_memory, read_source

__all__ = [
    "AttentionNotice",
    "Request",
    "TypedInput",
    "UnsettledError",
    "as_text",
    "cleaned",
    "read_in_memory",
    "read_source",
]
