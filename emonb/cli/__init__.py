"""The command line. Nothing heavy is imported until a command runs, so that ``--help`` is instant."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence

from emonb._runtime.lazy import GARBAGE
from emonb.cli.grammar import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A problem that the user can fix is one line on stderr."""
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if words[:1] == ["label"] and "--" in words else len(words)
    arguments, rest = parser().parse_known_args(words[:split], argparse.Namespace(lab_options=words[split + 1 :]))
    if arguments.command == "predict" and not any(word.startswith("-") for word in rest):
        arguments.inputs += rest  # An option may stand between the model and the audio.
    elif rest:
        parser().error(f"unrecognized arguments: {' '.join(rest)}")
    if arguments.command in ("features", "check", "predict", "evaluate"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # These run clips or folds side by side instead.
    gc.set_threshold(GARBAGE)
    from emonb.cli import commands
    from emonb.core import EmonbError

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        status = getattr(commands, arguments.command)(arguments) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # Whoever read our output has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except EmonbError as error:
        print(f"emonb: {error}", file=sys.stderr)
    except OSError as error:
        print(f"emonb: {error}. Check the path, its permissions and the free space.", file=sys.stderr)
    except KeyboardInterrupt:
        print("emonb: stopped. Run the command again to go on from what is cached.", file=sys.stderr)
        return 130
    return 1
