"""Training a recogniser on a corpus, keeping it, and putting it to use."""

from emonb._runtime import lazy
from emonb.model.model import Model, Prediction, Predictions

__all__ = ["Model", "Prediction", "Predictions", "suggest", "train"]
__getattr__ = lazy.exports(__name__, {"suggest": "training", "train": "training"})
