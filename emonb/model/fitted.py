"""What is left of a system once it is fitted: all that a model needs to predict."""

from __future__ import annotations  # Otherwise dataclass evaluates systems.System, which imports scikit-learn.

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emonb import systems
from emonb._runtime.archive import Stored
from emonb.systems.parts import Representation

_APART = ("sets", "start")  # The parameters that a model keeps in other ways.
_OURS = {"centre", "self_train", "balanced", "adapt", "robust", "classes"}  # Those of the systems in PARTS.


@dataclass(frozen=True)
class Fitted:
    """A ``representation`` and a ``head``, with the class, or its name, and the ``parameters`` that made them."""

    kind: str | type[systems.System]
    parameters: Mapping[str, Any]
    representation: Representation = field(repr=False)
    head: Any = field(repr=False)

    @classmethod
    def of(cls, system: systems.System) -> Fitted:
        """Take them from a fitted ``system``, and leave its pool, which holds every clip's features."""
        parameters = {name: value for name, value in system.get_params(deep=False).items() if name not in _APART}
        return cls(type(system), parameters, system.representation_, system.head_)

    @classmethod
    def read(
        cls, name: str, parameters: Mapping[str, Any], stored: Stored, widths: Mapping[str, int], classes: Sequence[str]
    ) -> Fitted:
        """Rebuild them from ``stored`` arrays, for the system of this ``name`` and feature sets of these ``widths``."""
        if name not in systems.PARTS:
            system = systems.class_of(name)().set_params(sets=tuple(widths), **parameters)
            return cls.of(system.restore(stored, widths, classes))
        if unknown := parameters.keys() - _OURS:
            raise ValueError(f"{name} has no parameter {min(unknown)!r}")
        representation = systems.part(name, "representation").read(stored["representation"], widths)
        head = systems.part(name, "head").read(stored["head"], representation, len(classes))
        return cls(name, parameters, representation, head)

    @property
    def name(self) -> str:
        """The name under which its system is registered."""
        return self.kind if isinstance(self.kind, str) else systems.name_of(self.kind())

    def as_system(self, sets: Sequence[str], classes: Sequence[str]) -> systems.System:
        """Return a fitted scikit-learn estimator again, of these ``sets`` and ``classes``."""
        kind = systems.class_of(self.kind) if isinstance(self.kind, str) else self.kind
        system = kind().set_params(sets=tuple(sets), **self.parameters)
        system.classes_, system.representation_, system.head_ = np.array(classes), self.representation, self.head
        return system
