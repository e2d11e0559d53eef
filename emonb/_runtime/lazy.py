"""Names that a package imports on first use. scikit-learn alone takes longer to import than a prediction takes."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any

GARBAGE = 100_000
"""New objects between collections, in our own processes. At Python's 700, collecting takes a tenth of the imports."""


def exports(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """Return the ``__getattr__`` of a ``package``, given the ``homes`` of its names: a module of it for each."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

    return find
