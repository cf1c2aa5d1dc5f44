from jobs import job

__all__ = ["job"]
