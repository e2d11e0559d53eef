"""Run ruff, mypy and pytest, stopping at the first that fails. `make test` calls this, and Windows needs no make."""

import os
import subprocess
import sys
from pathlib import Path

COMMANDS = ["ruff check .", "ruff format --check .", "mypy", "pytest -q -n auto --dist loadfile"]

if __name__ == "__main__":
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # pytest already starts one worker for each core.
    for command in COMMANDS:
        print(command, flush=True)
        arguments = [sys.executable, "-m", *command.split()]
        if exit_status := subprocess.call(arguments, cwd=Path(__file__).parents[1], env=environment):
            sys.exit(exit_status)
