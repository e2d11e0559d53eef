"""Scores as plain dictionaries, and how they read in a terminal and in a notebook."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from emonb._runtime.files import distinct
from emonb.core import Tabular, as_html
from emonb.corpora import tabulating
from emonb.evaluation import blocks, folds

if TYPE_CHECKING:
    import pandas

BESIDE = folds.TITLES | {"unfiltered": "no median filter"}
"""What the keys of ``beside`` stand for."""


class Scores(dict[str, Any], Tabular):
    """A dictionary of plain values, ready for JSON, that a notebook shows as tables.

    From ``evaluate``, its attribute ``result`` holds each clip's prediction, and ``system`` what was scored.
    """

    result: Any
    system: Any

    @property
    def measure(self) -> str:
        """The key of the main figure: ``uar``, or for ratings ``ccc``."""
        return "uar" if "uar" in self else "ccc"

    def spell(self, value: float) -> str:
        """Return a ``value`` of the :attr:`measure` as text."""
        return f"{value:.1%}" if self.measure == "uar" else f"{value:.3f}"

    def setting(self) -> str:
        """Return the corpus, the protocol and the number of clips, in words."""
        protocol = self.get("protocol") or folds.title(self["folds"], blocks.GAP)
        adapted = ", adapted to each speaker" * self.get("adapted", False)
        return (
            f"{self['corpus']}{' (synthetic speech)' * self['synthetic']}, {protocol}{adapted}, {self['clips']} clips"
        )

    def headline(self) -> str:
        """Return one line with the UAR, its interval and the accuracy, or with the mean CCC and its interval."""
        value, low, high = map(self.spell, (self[self.measure], *self["interval"]))
        accuracy = f", accuracy {self['accuracy']:.1%}" if "accuracy" in self else ""
        return f"{self.measure.upper()} {value} (95% interval {low} to {high}){accuracy}"

    def describe(self) -> str:
        """Return all of it as text for people."""
        name = self.measure.upper()
        lines = [
            f"{self['system']} on {self.setting()}",
            self.headline(),
            *([f"Chance is {self['chance']:.1%}"] if "chance" in self else []),
            *([f"Dropped, as only one corpus has them: {', '.join(self['dropped'])}"] if self.get("dropped") else []),
            *(f"{name} with {BESIDE[key]}: {self.spell(value)}" for key, value in self["beside"].items()),
            *(f"{name} among {gender} speakers: {self.spell(value)}" for gender, value in self["genders"].items()),
        ]
        return "\n".join([*lines, *(self._of_ratings() if "ratings" in self else self._of_classes())])

    def get_stress_recall(self) -> dict[str, dict[str, float]]:
        """Return the recall by condition and then by class."""
        return {condition: scores["recall"] for condition, scores in self["stress"].items()}

    def _of_classes(self) -> Iterator[str]:
        yield "\nConfusions (rows are true classes; columns are predictions, in the same order)"
        width = max(map(len, self["classes"]))
        for name, row in zip(self["classes"], self["confusion"]):
            yield name.ljust(width) + "".join(f"{n:6}" for n in row)
        yield "\nUAR of each feature set alone"
        yield from (f"{uar:6.1%}  {name}" for name, uar in self["sets"].items())
        if "stress" in self:
            yield "\nIn worse conditions     UAR    kept  accuracy  top membership  refused"
            row = "{:20}{uar:7.1%}{kept:8.0%}{accuracy:10.1%}{top_membership:16.1%}{refused:9.1%}"
            yield from (row.format(name, **scores) for name, scores in self["stress"].items())
            recall = self.get_stress_recall()
            width = max(width, len("Recall"))
            yield "\n" + "Recall".ljust(width) + "".join(f"{condition:>13}" for condition in recall)
            for name in recall["as recorded"]:
                yield name.ljust(width) + "".join(f"{by_class[name]:13.1%}" for by_class in recall.values())

    def _of_ratings(self) -> Iterator[str]:
        width = max(map(len, self["ratings"]))
        yield f"\n{'':{width}}  clips     CCC      95% interval       r     MAE  in the 90% interval  its width"
        row = (
            "{clips:7}{ccc:8.3f}{interval[0]:8.3f} to{interval[1]:7.3f}{r:8.3f}{mae:8.3g}{coverage:21.1%}{width:11.3g}"
        )
        yield from (name.ljust(width) + row.format(**scores) for name, scores in self["ratings"].items())
        if "stress" in self:
            yield "\nIn worse conditions     CCC    kept       r  in the 90% interval  refused"
            row = "{:20}{ccc:7.3f}{kept:8.0%}{r:8.3f}{coverage:21.1%}{refused:9.1%}"
            yield from (row.format(name, **scores) for name, scores in self["stress"].items())

    def to_frame(self) -> pandas.DataFrame:
        """Return one row of the main figures, so that ``pandas.concat`` sets runs side by side."""
        import pandas

        main = self.measure
        row = {name: self[name] for name in ("corpus", "synthetic", "folds", "clips", main)}
        row |= dict(zip(("low", "high"), self["interval"])) | ({"accuracy": self["accuracy"]} if main == "uar" else {})
        for scale, figures in self.get("ratings", {}).items():
            row |= {f"{name}:{scale}": figures[name] for name in ("ccc", "r", "mae", "coverage")}
        for group in ("beside", "genders", "sets"):
            row |= {f"{main}:{name}": value for name, value in self.get(group, {}).items()}
        row |= {f"{main}:{name}": scores[main] for name, scores in self.get("stress", {}).items()}
        return pandas.DataFrame([row])

    def _repr_html_(self) -> str:
        import pandas

        if "ratings" in self:
            table = pandas.DataFrame.from_dict(self["ratings"], orient="index").drop(columns="interval")
        else:
            table = pandas.DataFrame(self["confusion"], self["classes"], self["classes"])
            table = table.rename_axis(index="true", columns="predicted")
        markup = as_html(table, f"{self.setting()}: {self.headline()}.")
        if "stress" in self:
            stress = pandas.DataFrame.from_dict(self["stress"], orient="index")
            markup += as_html(stress.drop(columns="recall", errors="ignore"), "In worse conditions.")
            if "recall" in stress:
                markup += as_html(pandas.DataFrame(self.get_stress_recall()), "Recall by class.")
        return markup


class Comparison(dict[str, Any], Tabular):
    """The :class:`Scores` of several ``systems`` by name, and a list of their ``differences``, ready for JSON.

    Each has the ``first`` and ``second`` system, the ``measure``, the ``difference`` of the first less the second, its
    95% ``interval``, and what that is ``paired_by``.
    """

    def verdicts(self) -> Iterator[str]:
        """Yield a sentence for each difference."""
        for each in self["differences"]:
            measure, _, scale = each["measure"].partition(":")
            factor, form, unit = (100, "+.1f", " points") if measure == "uar" else (1, "+.3f", "")
            lead, low, high = (format(factor * value, form) for value in (each["difference"], *each["interval"]))
            unclear = each["interval"][0] <= 0 <= each["interval"][1]
            yield (
                f"{each['first']} less {each['second']}: {measure.upper()}{scale and ' of '}{scale} {lead}{unit} (95% "
                f"interval {low} to {high}, paired by {each['paired_by']}){'; no clear difference' * unclear}"
            )

    def describe(self) -> str:
        """Return each system's scores, and then the differences, as text for people."""
        parts = [scores.describe() for scores in self["systems"].values()]
        return "\n\n".join(parts + ["\n".join(["On the same folds", *self.verdicts()])] * bool(self["differences"]))

    def predictions(self) -> dict[str, list[Any]]:
        """Return the manifest's columns, then ``system``, ``fold`` and the prediction, for each system and clip."""
        results = [scores.result for scores in self["systems"].values()]
        corpus, own = results[0].corpus, [{"fold": each.fold} | each.columns() for each in results]
        carried = tabulating.for_analysis(corpus)
        columns = [cells * len(results) for cells in carried.values()] + [
            [name for name in self["systems"] for _ in corpus.clips]
        ]
        names = [name for name in own[0] if name not in corpus.scales]  # The manifest's columns hold the true ratings.
        columns += [[_rounded(value) for each in own for value in each[name].tolist()] for name in names]
        return dict(zip(distinct([*carried, "system", *names]), columns))

    def to_frame(self) -> pandas.DataFrame:
        """Return a row of the main figures for each system."""
        import pandas

        rows = pandas.concat([scores.to_frame() for scores in self["systems"].values()])
        return rows.set_axis(pandas.Index(self["systems"], name="system"))

    def _repr_html_(self) -> str:
        return as_html(self.to_frame(), " ".join(f"{line}." for line in self.verdicts()))


def _rounded(value: Any) -> Any:
    return round(value, 6) if isinstance(value, float) else value
