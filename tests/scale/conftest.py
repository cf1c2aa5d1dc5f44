from jobs import job
from loading import files

__all__ = ["files", "job"]
