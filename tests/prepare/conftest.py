from jobs import job  # noqa: F401
from loading import files, load, small_pieces  # noqa: F401
