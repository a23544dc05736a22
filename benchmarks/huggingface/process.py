"""Starts the process that has transformers, and sums up the turns that the two sides take."""

import argparse
import json
import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.huggingface.parts import Rival

_ORACLE = Path(__file__).parents[2] / ".venv-oracle" / "bin" / "python"


def add_oracle_argument(parser: argparse.ArgumentParser) -> None:
    def existing(text: str) -> Path:
        if not Path(text).exists():
            raise argparse.ArgumentTypeError(f"there is no {text}. Run `make oracle`, or name another Python.")
        return Path(text)

    python = os.environ.get("EXPFRAME_ORACLE") or str(_ORACLE)
    parser.add_argument("--oracle", type=existing, default=python, help="a Python that has transformers and peft")


@contextmanager
def start_rival(python: Path, script: Path, model: str) -> Iterator[Rival]:
    """One process for the whole run, which sleeps between its turns."""
    command = [python, script, model]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:

        def call(method: str, **arguments: Any) -> Any:
            print(json.dumps([method, arguments]), file=child.stdin, flush=True)
            if not (reply := child.stdout.readline()):
                raise SystemExit(f"transformers failed in {method}.")
            return json.loads(reply)

        yield call


def summary(values: Sequence[float], form: str) -> str:
    return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"
