"""The TOML file as frozen, typed models."""

from regpipe.config.read import read_config
from regpipe.config.whole import Config

__all__ = ["Config", "read_config"]
