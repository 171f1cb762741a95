"""Builds `tuneyard-client` from the `tuneyard` package, without the commands in `tuneyard.local`.

A symbolic link to the package would be simpler, but Git on Windows checks links out as text files.
"""

import re
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface

HERE = Path(__file__).resolve().parent
# An sdist, which has a PKG-INFO, holds its own copy of the package.
PACKAGE = (HERE if (HERE / "PKG-INFO").exists() else HERE.parent) / "tuneyard"


class Metadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        (metadata["version"],) = re.findall(r'__version__ = "(.+)"', (PACKAGE / "__init__.py").read_text("utf-8"))
        lines = (HERE / "requirements.txt").read_text("utf-8").splitlines()
        metadata["dependencies"] = [line for line in lines if line and not line.startswith("#")]


class Sources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        for file in (*PACKAGE.rglob("*.py"), PACKAGE / "py.typed"):
            if not file.is_relative_to(PACKAGE / "local"):
                build_data["force_include"][str(file)] = str(file.relative_to(PACKAGE.parent))
