"""The recognisers, by name."""

from __future__ import annotations

import pkgutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from emonb import features
from emonb._runtime import lazy
from emonb.core import EmonbError

if TYPE_CHECKING:
    from emonb.systems.base import System

__all__ = ["System", "make", "name_of", "register"]
__getattr__ = lazy.exports(__name__, {"System": "base"})

# Ours are named and not imported, so that using one does not cost the imports of the others.
_SYSTEMS: dict[str, str | type[System]] = {
    "acoustic": "acoustic:Acoustic",
    "pretrained": "acoustic:Acoustic",
    "thesis": "thesis:Thesis",
    "late-hmm": "late:LateHMM",
    "ready": "ready:Ready",
    "ratings": "ratings:AcousticRatings",
}
PARTS = {
    "acoustic": {"representation": "speakers:SpeakerSpace", "head": "head:RidgeHead"},
    "ratings": {"representation": "speakers:SpeakerSpace", "head": "rating:RatingHead"},
    "ready": {"representation": "linear:Scales", "head": "linear:Calibrated"},
}
"""The classes that these systems' models are made of. With them, a model predicts without importing scikit-learn."""


def part(system: str, kind: str) -> Any:
    """Return the class of the ``representation`` or the ``head``, the ``kind``, of a ``system`` in :data:`PARTS`."""
    if system not in PARTS:
        raise EmonbError(f"This system cannot be read from a file. Give its class a method read_{kind}.")
    return pkgutil.resolve_name(f"{__name__}.acoustic.{PARTS[system][kind]}")


def register(name: str, kind: type[System]) -> None:
    """Add a system, so that it can be made, evaluated, saved and loaded by name.

    Parameters
    ----------
    name : str
        What to call it. Registering your own name again replaces the class.
    kind : subclass of System
        Its constructor takes ``sets``, and gives every parameter a default.
    """
    if isinstance(_SYSTEMS.get(name), str):
        raise EmonbError(f"{name} is one of emonb's own systems. Choose another name.")
    _SYSTEMS[name] = kind


def class_of(name: str) -> type[System]:
    """Return the class that is registered under ``name``."""
    if name not in _SYSTEMS:
        raise EmonbError(f"There is no system {name!r}. Choose from: {', '.join(_SYSTEMS)}; or register it.")
    kind = _SYSTEMS[name]
    return pkgutil.resolve_name(f"{__name__}.{kind}") if isinstance(kind, str) else kind


def name_of(system: System) -> str:
    """Return the first name under which the class of ``system`` is registered."""
    for name in _SYSTEMS:
        if class_of(name) is type(system):
            return name
    raise EmonbError(f"{type(system).__name__} has no name. Give it one with emonb.systems.register.")


def make(name: str = "acoustic", *, sets: Sequence[str] | None = None, **parameters: Any) -> System:
    """Make a system by name.

    Parameters
    ----------
    name : str
        ``acoustic``, ``pretrained``, ``thesis``, ``late-hmm``, or one that you have registered.
    sets : sequence of str, optional
        Feature sets in place of the system's own.
    **parameters
        Any others of the system's class.

    Returns
    -------
    System
        Not yet fitted.

    Examples
    --------
    >>> make("late-hmm", states=1)
    LateHMM(states=1)
    """
    system = class_of(name)()
    defaults = {key: value for key, value in system.get_params().items() if key != "sets"}
    for key, value in parameters.items():
        if key not in defaults:
            if key == "start":
                raise EmonbError(f"{name} cannot take a head start. Use acoustic or pretrained.")
            raise EmonbError(f"{name} has no parameter {key!r}. It has: {', '.join(defaults)}.")
        wanted = (int, float) if isinstance(defaults[key], float) else type(defaults[key])
        if defaults[key] is not None and not isinstance(value, wanted):
            raise EmonbError(f"{key} takes a value like {defaults[key]!r}, not {value!r}.")
    return system.set_params(sets=features.choose(sets or features.SYSTEM_SETS.get(name) or system.sets), **parameters)
