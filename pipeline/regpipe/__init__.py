"""One linear regression per group, with R's numbers and a report that says where to look."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regpipe.api import Result, fit

__all__ = ["Result", "fit"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `regpipe --help` does not wait for the numeric libraries.
    if name in __all__:
        from regpipe import api

        return getattr(api, name)
    raise AttributeError(f"module 'regpipe' has no attribute {name!r}")
