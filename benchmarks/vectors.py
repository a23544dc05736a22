"""Measures vector files and large tables, and prints a Markdown table: `python -m benchmarks.vectors SCRATCH`."""

import argparse
from pathlib import Path

from benchmarks import tables, vector_files

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scratch", type=Path, help="a folder for the generated files, with 25 GB free")
parser.add_argument("--scale", type=float, default=1.0, help="multiplies the numbers of rows")
options = parser.parse_args()
options.scratch.mkdir(parents=True, exist_ok=True)

print("| Work | Target | Measured |\n|---|---|---|")
for part in (vector_files, tables):
    for row in part.rows(options.scratch.resolve(), options.scale):
        print(f"| {' | '.join(row)} |", flush=True)
