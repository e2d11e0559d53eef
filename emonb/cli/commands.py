"""What each command does with its arguments. Results go to stdout, and everything else to stderr."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import emonb
from emonb import corpora, extraction, streaming
from emonb._runtime import files, outputs, parallel
from emonb.cli import choosing, exporting, feature_files
from emonb.core import EmonbError, tell
from emonb.corpora import annotations, joining, listing, table, tabulating

_EXPORTS = (".csv", ".TextGrid", ".eaf", ".txt")


def _corpus(arguments: Namespace) -> corpora.Corpus:
    return _corpora(arguments, [arguments.corpus])[0]


def _corpora(arguments: Namespace, sources: Sequence[str]) -> list[corpora.Corpus]:
    parallel.cores(getattr(arguments, "jobs", None))
    options = {name: value for name, value in vars(arguments).items() if name in ("target", "ratings", "any_sound")}
    pairs = [text.split("=") for text in getattr(arguments, "rename", "").split(",") if text.strip()]
    if any(len(pair) != 2 for pair in pairs):
        raise EmonbError("Write --rename as OLD=NEW, with commas between several: angry=anger,sad=sadness.")
    return joining.renamed([corpora.load(source, **options) for source in sources], dict(pairs))


def _where(arguments: Namespace) -> dict[str, Any]:
    return {"jobs": arguments.jobs, "scheduler": arguments.scheduler}


def _new_manifest(arguments: Namespace) -> Path | None:
    """A manifest is never replaced, even if we wrote it: answers and other files refer to its rows."""
    if arguments.out and Path(arguments.out).exists():
        raise EmonbError(f"{arguments.out} exists, and may hold labels. Choose another name.")
    if arguments.out and Path(arguments.out).suffix.lower() in (*table.WORKBOOKS, ".textgrid", ".eaf"):
        raise EmonbError(f"This writes CSV, so {arguments.out} should end in .csv. `emonb export` converts it.")
    return arguments.out and Path(arguments.out)


def _require_free(out: Path, endings: Sequence[str], inputs: Sequence[str], member: str = "") -> None:
    _refuse_inputs([out], inputs)
    outputs.require_free(out, endings, member)


def _refuse_inputs(paths: Iterable[Path], inputs: Sequence[str]) -> None:
    for path in filter(Path.exists, paths):
        if any(Path(name).exists() and path.samefile(name) for name in inputs):
            raise EmonbError(f"{path} is what this command reads. Choose another name for its output.")


def book(arguments: Namespace) -> None:
    """Build the book, and print the path of its front page."""
    from emonb.notebook.book import build

    parameters, repository = choosing.pairs(arguments), arguments.repository
    print(build(arguments.corpus, parameters, arguments.out, repository=repository, jobs=arguments.jobs))


def chapters(arguments: Namespace) -> None:
    """Copy the chapters, and print their paths."""
    from emonb.notebook.book import copy

    print(*copy(arguments.folder, arguments.corpus), sep="\n")


def sweep(arguments: Namespace) -> int:
    """Run a sweep, and print the path of its report. The status is 1 if a point failed."""
    from emonb.notebook.sweep import sweep

    grid = {name: text.split(",") for name, text in choosing.pairs(arguments).items()}
    rows = sweep(arguments.chapter, grid, arguments.out, arguments.corpus, **_where(arguments))
    print(Path(arguments.out, "index.html"))
    return int(any(row["error"] for row in rows))


def manifest(arguments: Namespace) -> None:
    """List a folder."""
    out = _new_manifest(arguments)
    exporting.write_rows(out, listing.list_audio([arguments.folder], arguments.pattern, relative_to=out and out.parent))


def segment(arguments: Namespace) -> int:
    """Cut recordings into utterances. The status is 1 if one gave none."""
    out = _new_manifest(arguments)
    options = {
        name: getattr(arguments, name) for name in ("pattern", "channels", "turns", "pause", "any_sound", "jobs")
    }
    corpus = emonb.segment(arguments.inputs, **options)
    exporting.write_rows(out, tabulating.manifest_rows(corpus, out and out.parent))
    minutes = sum((clip.end or 0) - (clip.start or 0) for clip in corpus.clips) / 60
    tell(f"Found {len(corpus)} utterances, {minutes:.1f} minutes in all.")
    return int(bool(corpus.left_out))


def check(arguments: Namespace) -> int:
    """Print a corpus's report. The status is 1 if some clip cannot be used."""
    print(report := emonb.check(_corpus(arguments), jobs=arguments.jobs))
    return int(bool(report.problems))


def suggest(arguments: Namespace) -> None:
    """Print the manifest's own rows for the clips to label next."""
    corpus = _corpus(arguments)
    clips = emonb.suggest(
        corpus, arguments.n, choosing.system(arguments), seed=abs(arguments.seed), **_where(arguments)
    )
    files.write_csv(sys.stdout, list(corpus.clips[0].columns), (list(clip.columns.values()) for clip in clips))


def label(arguments: Namespace) -> None:
    """Open the widget in JupyterLab."""
    from emonb.notebook.widget import launch

    names = "rater", "review", "target", "ratings", "scale", "system", "any_sound"
    options = {name: getattr(arguments, name) for name in names}
    if arguments.start:  # JupyterLab starts in another folder.
        choosing.system(Namespace(**vars(arguments), parameters=[], sets=None, encoder=None))
        options["start"] = str(Path(arguments.start).absolute()) if Path(arguments.start).is_file() else arguments.start
    launch(arguments.corpus, arguments.classes.split(","), arguments.lab_options, **options)


def export(arguments: Namespace) -> None:
    """Write corpora as one manifest, or as annotations."""
    out = arguments.out and Path(arguments.out)
    loaded = [corpora.load(source, target=arguments.target, ratings=arguments.ratings) for source in arguments.corpus]
    if out and out.suffix.lower() in annotations.FORMATS:
        clips = [clip for corpus in loaded for clip in corpus.clips]
        _refuse_inputs(exporting.annotation_files(out, clips).values(), arguments.corpus)
        texts = [row for corpus in loaded for row in tabulating.texts(corpus)]
        return exporting.write_annotations(out, list(zip(clips, texts)), loaded[0].target)
    if out:
        _require_free(out, _EXPORTS, arguments.corpus)
    exporting.write_rows(out, [row for each in loaded for row in tabulating.manifest_rows(each, out and out.parent)])
    if out:
        outputs.remember(out)


def evaluate(arguments: Namespace) -> None:
    """Print the scores of a system or of several, and write any predictions and report."""
    sources = [*arguments.corpus, *filter(None, [arguments.test])]
    table, report = (name and Path(name) for name in (arguments.predictions, arguments.report))
    if table:
        _require_free(table, (".csv",), sources)
    if report:
        outputs.require_unedited(report)
    loaded = _corpora(arguments, sources)
    options = {name: getattr(arguments, name) for name in ("folds", "group", "gap", "gender", "median", "stress")}
    options = {name: value for name, value in options.items() if value is not None}
    options |= {"test": loaded.pop() if arguments.test else None, **_where(arguments)}
    comparison = emonb.compare(corpora.join(loaded), choosing.systems(arguments), **options)
    scores = list(comparison["systems"].values())
    shown = comparison if len(scores) > 1 else scores[0]
    print(json.dumps(shown, indent=2) if arguments.json else shown.describe())
    if report:
        tell(f"Wrote {emonb.report(comparison, report, jobs=arguments.jobs)}.")
    if table:
        files.save_columns(table, comparison.predictions())
        outputs.remember(table)


def train(arguments: Namespace) -> None:
    """Train and save a model."""
    outputs.require_free(out := Path(arguments.out), member="model.json")
    emonb.train(
        corpora.join(_corpora(arguments, arguments.corpus)), choosing.system(arguments), **_where(arguments)
    ).save(out)


def predict(arguments: Namespace) -> int:
    """Print or write predictions. The status is 1 if some clip got none."""
    (name, inputs), jobs = _model_and_audio(arguments.inputs), arguments.jobs
    out, plot = (name and Path(name) for name in (arguments.out, arguments.plot))
    annotation = Path(arguments.textgrid) if arguments.textgrid else None
    if out and out.suffix.lower() in annotations.FORMATS:
        out, annotation = None, out
    listed = any(map(corpora.is_corpus, inputs))
    _check_prediction(arguments, inputs, listed)
    corpus = corpora.load(inputs[0] if listed else inputs)
    if out:
        _require_free(out, _EXPORTS, inputs)
    if plot:
        outputs.require_free(plot, (".png", ".svg", ".pdf"))
    if annotation:
        _refuse_inputs(exporting.annotation_files(annotation, corpus.clips).values(), inputs)
    model = emonb.Model.load(name, system=arguments.system)
    model = model.for_any_sound() if arguments.any_sound else model
    found: Any
    if listed or arguments.adapt:
        found = model.predict(corpus, adapt=arguments.adapt, median=arguments.median or 1, jobs=jobs)
    elif plot or annotation or arguments.timeline:
        found = (each for name in inputs for each in model.timeline(name, jobs=jobs))
    else:
        found = model.follow(inputs, jobs=jobs)
    if plot or annotation:
        found = list(found)
    if annotation:
        exporting.annotate_predictions(annotation, model, [each for each in found if each.answered or listed])
    if plot and not found[-1].problem:
        from emonb.notebook.plots import write_timeline

        write_timeline(plot, model.classes, found)
        outputs.remember(plot)
    sided = any(clip.channel is not None for clip in corpus.clips)
    if not out:
        return int(exporting.write_predictions(sys.stdout, model, found, sided) > 0)
    with files.replacing(out) as draft, open(draft, "w", encoding="utf-8", newline="") as stream:
        failures = exporting.write_predictions(stream, model, found, sided)
    outputs.remember(out)
    return int(failures > 0)


def _model_and_audio(words: list[str]) -> tuple[str, list[str]]:
    """Take the model off the front, if there is one, and put each folder's audio in its place."""
    first = Path(words[0])
    is_input = listing.is_audio(first) or corpora.is_corpus(words[0]) or (first.is_dir() and words[0] != "ready")
    named = outputs.holds(first, "model.json") or not is_input
    if named and len(words) == 1:
        raise EmonbError(f"{first} is taken for the model. Give both, as in `emonb predict ready clip.wav`.")
    inputs: list[str] = []
    for word in words[named:]:
        inputs += (
            map(str, listing.recordings(Path(word))) if Path(word).is_dir() and word not in corpora.NAMES else [word]
        )
    return words[0] if named else "ready", inputs


def _check_prediction(arguments: Namespace, inputs: list[str], listed: bool) -> None:
    drawn = arguments.plot or arguments.timeline
    if (listed or arguments.plot) and len(inputs) > 1 or listed and drawn:
        raise EmonbError("Give one manifest or some audio files. A timeline needs audio, and its plot one file.")
    if not listed and arguments.median or arguments.adapt and drawn:
        raise EmonbError("--median, and --adapt for a long recording, need a manifest. Make one with `emonb segment`.")


def features(arguments: Namespace) -> None:
    """Extract and save features."""
    _require_free(out := Path(arguments.out), (".npz", ".csv"), [arguments.corpus], member="file.npy")
    corpus, sets = _corpus(arguments), choosing.sets(arguments, arguments.system)
    feature_files.write(out, corpus, streaming.batches(corpus, sets, extraction.Extractor(**_where(arguments))))
    outputs.remember(out)


def cache(arguments: Namespace) -> None:
    """Print the cache's size, after clearing it if asked."""
    from emonb._runtime import cache

    if arguments.clear:
        cache.clear(corpora=arguments.clear == "all")
    print(cache.folder(), *(f"{part}: {size / 1e6:.1f} MB" for part, size in cache.sizes().items()), sep="\n")
