"""Stops a build that would leave out the templates, as one from a checkout without symlinks would."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class RequireTemplates(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if not Path(self.root, "pipeline/regpipe/templates/document.html").is_file():
            raise RuntimeError(
                "pipeline/regpipe/templates must be a link to ../../templates. "
                "Clone again with: git clone -c core.symlinks=true"
            )
