"""The command line's grammar."""

import argparse
from typing import Any, NoReturn

from emonb import __version__

_CORPUS = "demo, emodb, ravdess, cremad, a manifest or an annotation"
_NEW_MANIFEST = "write here, with relative paths (default: stdout, with absolute ones)"
_FORMATS = "by its ending: .csv, .TextGrid for Praat, .eaf for ELAN, or .txt for Audacity"
_OPTIONS: dict[str, dict[str, Any]] = {
    "--corpus": {"default": "demo", "help": f"{_CORPUS} (default: demo)"},
    "--system": {"default": "acoustic", "help": "acoustic (the default), pretrained, thesis or late-hmm"},
    "--sets": {"metavar": "A,B", "help": "feature sets, in place of the system's own"},
    "--encoder": {"metavar": "NAME", "help": "for pretrained: a Hugging Face model's name or folder"},
    "--target": {"default": "emotion", "metavar": "COLUMN", "help": "the column that holds the labels"},
    "--ratings": {"default": "", "metavar": "A,B", "help": "columns of numbers to learn, in place of classes"},
    "-p": {"action": "append", "default": [], "metavar": "NAME=VALUE", "dest": "parameters", "help": "set a parameter"},
    "--jobs": {"type": int, "metavar": "N", "help": "cores to use (default: all)"},
    "--scheduler": {"metavar": "ADDRESS", "help": "a Dask scheduler to send the work to"},
    "--median": {"type": int, "metavar": "N", "help": "median-filter over N segments of each recording"},
    "--any-sound": {"action": "store_true", "help": "accept clips without speech, such as laughs or cries"},
    "--pattern": {"help": "columns to take from names, such as '{speaker}_{word}_{emotion}'"},
    "--adapt": {"action": "store_true", "help": "remove the offset of each new speaker, or else each directory"},
    "--start": {"metavar": "MODEL", "help": "take a head start from `ready`, or from a model of your own"},
    "--rename": {"default": "", "metavar": "OLD=NEW,...", "help": "other names for classes, as in angry=anger"},
}
_LEARNING = "--sets --encoder --target --ratings --any-sound --start -p --jobs --scheduler"


class _Once(argparse.Action):
    """Stores a value, and refuses a second, which would silently take its place."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        given = vars(namespace).setdefault("given", {})
        if given.setdefault(self.dest, values) != values:
            parser.error(f"{option_string} is given twice. Give it once, with any list as its help shows")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See `{self.prog} --help`.\n")


def parser() -> argparse.ArgumentParser:
    """Return the parser of all commands."""
    top = _Parser(prog="emonb", description="Recognise emotion in speech from few labels.")
    top.add_argument("--version", action="version", version=f"emonb {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, options: str = "", **positionals: str) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for positional, text in positionals.items():
            sub.add_argument(positional, metavar=positional.upper(), help=text)
        for option in options.split():
            sub.add_argument(option, **_OPTIONS[option])
        return sub.add_argument

    add = command("book", "run every chapter and publish the book as HTML", "--corpus -p --jobs")
    add("--out", default="_build/html", metavar="DIR", help="where the site goes (default: _build/html)")
    add("--repository", metavar="URL", help="the web address of emonb's source, for the site to link to")
    command(
        "chapters", "copy the chapters into a folder, as notebooks for JupyterLab", "--corpus", folder="a new folder"
    )
    add = command(
        "sweep",
        "run a chapter for each combination of values, as in -p k=1,3,5",
        "--corpus -p --jobs --scheduler",
        chapter="a chapter's name, or a notebook file",
    )
    add("--out", required=True, metavar="DIR", help="where the results and the report go")
    add = command("manifest", "list a folder's audio as a manifest", "--pattern", folder="searched with its subfolders")
    add("-o", "--out", metavar="FILE", help=_NEW_MANIFEST)
    add = command("segment", "cut long recordings into utterances, as a manifest", "--pattern --any-sound --jobs")
    add("inputs", nargs="+", metavar="AUDIO", help="audio files, or folders of them")
    add("-o", "--out", metavar="FILE", help=_NEW_MANIFEST)
    add("--channels", action="store_true", help="cut each channel on its own, as for the two sides of a call")
    add("--turns", nargs="+", default=[], metavar="FILE", help="RTTM files or annotations that say who speaks when")
    add("--pause", type=float, default=0.5, metavar="SECONDS", help="the quiet that ends an utterance (default: 0.5)")
    command("check", "report what is wrong with a corpus", "--target --ratings --any-sound --jobs", corpus=_CORPUS)
    add = command("suggest", "print the rows to label next, best first", f"--system {_LEARNING}", corpus="a manifest")
    add("-n", type=int, default=10, help="how many (default: 10)")
    add("--seed", type=int, default=0, help="breaks ties")
    add = command(
        "label",
        "label clips in JupyterLab; options after -- go to JupyterLab",
        "--system --target --ratings --any-sound --start",
        corpus="a manifest",
    )
    add("--classes", default="", metavar="A,B", help="classes to offer, besides those in use")
    add("--scale", nargs=2, type=float, metavar=("LOW", "HIGH"), help="the ends of the scales of --ratings")
    add("--rater", default="", metavar="NAME", help="who is answering, if several people do")
    add("--review", action="store_true", help="first offer the clips that others have labelled")
    add = command("export", "write the labels, with the widget's answers merged in", "--target --ratings")
    add("corpus", nargs="+", metavar="CORPUS", help=_CORPUS)
    add("-o", "--out", metavar="FILE", help=f"{_FORMATS} (default: CSV on stdout)")
    add = command(
        "evaluate", "score a system on held-out clips, or compare several", f"{_LEARNING} --rename --median --adapt"
    )
    add("corpus", nargs="+", metavar="CORPUS", help=_CORPUS)
    add("--system", action="append", help=f"{_OPTIONS['--system']['help']}; give several to compare them")
    add(
        "--folds",
        choices=["speakers", "random", "blocks", "split", "development"],
        help="default: the manifest's split, else speakers",
    )
    add("--group", metavar="COLUMN", help="hold out the values of this column, such as sessions or sentences")
    add("--gap", type=float, metavar="SECONDS", help="between test and training within a recording (default: 10)")
    add("--test", metavar="CORPUS", help="train on all of the corpus and test on this one")
    add("--gender", choices=["male", "female"], help="use one gender's clips only")
    add("--stress", action="store_true", help="score again in a far room, in noise, over a telephone and with margins")
    add("--predictions", metavar="FILE", help="write each clip's held-out prediction beside its columns, as CSV")
    add("--report", metavar="DIR", help="write a page, with its figures as PDF and its tables as CSV and LaTeX")
    add("--json", action="store_true", help="print JSON")
    add = command("train", "fit a system to a whole corpus, or to several", f"--system {_LEARNING} --rename")
    add("corpus", nargs="+", metavar="CORPUS", help=_CORPUS)
    add("-o", "--out", required=True, metavar="MODEL", help="the model file to write")
    add = command("predict", "print emotions or ratings as CSV", "--median --adapt --any-sound --jobs")
    add(
        "inputs",
        nargs="+",
        metavar="[MODEL] AUDIO",
        help="a file from `emonb train`, or by default `ready`; then audio files or folders, or one manifest or corpus",
    )
    add("--system", choices=["acoustic", "pretrained"], default="acoustic", help="which `ready` model is meant")
    add("--timeline", action="store_true", help="a row for each utterance, as files over 30 s get anyway")
    add("--plot", metavar="FILE", help="draw one recording's timeline, as .png, .svg or .pdf")
    add("--textgrid", metavar="FILE", help="also write the predictions for Praat")
    add("-o", "--out", metavar="FILE", help=f"{_FORMATS} (default: CSV on stdout)")
    add = command(
        "features",
        "write a corpus's features",
        "--system --sets --encoder --target --ratings --any-sound --jobs --scheduler",
        corpus=_CORPUS,
    )
    add("-o", "--out", required=True, metavar="FILE", help="a .npz file, or a .csv with sequences summarised")
    add = command("cache", "show the cache's place and size")
    add(
        "--clear",
        nargs="?",
        const="arrays",
        choices=["arrays", "all"],
        help="delete features; with `all`, downloads too",
    )
    return top
