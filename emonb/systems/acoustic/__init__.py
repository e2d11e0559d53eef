"""Our recogniser: kernel ridge regression on one long vector, with speaker centring and self-training.

Read ``embedding``, ``channels`` and ``speakers`` for the representation; ``ridge``, ``calibration``, ``novelty`` and
``head`` for the head; and then ``training`` and ``self_training`` for how it is learnt. ``start`` and
``adaptation`` are optional. ``rating`` and ``linear`` are the other heads: of ratings, and of the ready-made models.
"""

from typing import TYPE_CHECKING

from emonb._runtime import lazy

if TYPE_CHECKING:
    from emonb.systems.acoustic.system import Acoustic

__all__ = ["Acoustic"]
__getattr__ = lazy.exports(__name__, {"Acoustic": "system"})
