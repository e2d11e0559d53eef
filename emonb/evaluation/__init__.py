"""Scoring a system on a corpus. Chapters and the command line take the same path."""

from typing import TYPE_CHECKING

from emonb._runtime import lazy

if TYPE_CHECKING:
    from emonb.evaluation.protocols import compare, evaluate
    from emonb.evaluation.rated import RatedResult
    from emonb.evaluation.results import Result
    from emonb.evaluation.scores import Comparison, Scores
    from emonb.evaluation.study import Study

__all__ = ["Comparison", "RatedResult", "Result", "Scores", "Study", "compare", "evaluate"]
__getattr__ = lazy.exports(
    __name__,
    {
        "Comparison": "scores",
        "RatedResult": "rated",
        "Result": "results",
        "Scores": "scores",
        "Study": "study",
        "compare": "protocols",
        "evaluate": "protocols",
    },
)
