"""Recognise emotion in speech from few labels.

The names below are imported on first use, so that ``import emonb`` is instant.
"""

from emonb._runtime import lazy

__version__ = "0.3.0"

_HOMES = {
    "EmonbError": "core",
    "Views": "core",
    "Corpus": "corpora",
    "load": "corpora",
    "join": "corpora",
    "extract": "extraction",
    "make": "systems",
    "Study": "evaluation",
    "evaluate": "evaluation",
    "compare": "evaluation",
    "report": "notebook.paper",
    "Model": "model",
    "train": "model",
    "suggest": "model",
    "check": "checking",
    "segment": "interviews",
}
__all__ = list(_HOMES)
__getattr__ = lazy.exports(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
