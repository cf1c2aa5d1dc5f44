"""Files and databases -> typed Polars frames.

Each input is read once, in pieces, with text left as text. Every piece is shown to the columns that the
config names and then put by. Only when all are in does a column decide how it is spelled, so no type rests
on the first rows, and a table of any size takes the same path.
"""

from regpipe.load.cells.spellings import cleaned
from regpipe.load.frames import read_keyed, read_new_rows, type_frame
from regpipe.load.source import UnsettledError
from regpipe.load.table import Table, open_table

__all__ = ["Table", "UnsettledError", "cleaned", "open_table", "read_keyed", "read_new_rows", "type_frame"]
