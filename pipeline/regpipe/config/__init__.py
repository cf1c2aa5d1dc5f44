"""The TOML file as frozen, typed models."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from regpipe.config.read import read_config
    from regpipe.config.whole import Config

__all__ = ["Config", "read_config"]


def __getattr__(name: str) -> Any:
    # Imported on first use: the whole config is made of the analyses' sections, and they import from here.
    if name in __all__:
        from regpipe.config import read

        return getattr(read, name)
    raise AttributeError(f"module 'regpipe.config' has no attribute {name!r}")
