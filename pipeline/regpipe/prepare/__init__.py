"""The steps between reading a table and fitting it: join, unpivot, [columns], where and [[exclude]]."""

from regpipe.prepare.frames import read_frame, read_keyed, read_new_rows, type_frame
from regpipe.prepare.table import PreparedTable, open_table

__all__ = ["PreparedTable", "open_table", "read_frame", "read_keyed", "read_new_rows", "type_frame"]
