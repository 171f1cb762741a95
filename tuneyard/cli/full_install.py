"""The only way from the client's commands to `tuneyard.local`, which needs the service's packages and libraries."""

import pkgutil
from typing import Any

from tuneyard.errors import TuneyardError

INSTALL = (
    "Install all of Tuneyard in a new environment, with `pip install .` in its checkout or `pip install git+URL` "
    "with its repository's URL."
)


def load(name: str, needed_by: str) -> Any:
    """The object `module:attribute` of `tuneyard.local`. `needed_by` begins the error if it isn't installed."""
    try:
        return pkgutil.resolve_name(f"tuneyard.local.{name}")
    except ModuleNotFoundError as error:
        raise TuneyardError(f"{needed_by} needs the full install, and this one lacks {error.name}. {INSTALL}") from None
