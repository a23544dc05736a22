import subprocess
import sys
from pathlib import Path

import pytest

import expframe.vectors
from expframe.core.errors import UserError
from expframe.vectors import load


def test_the_public_names_are_fixed():
    assert expframe.vectors.__all__ == ["Vectors", "load"]


def test_reading_a_small_file_imports_neither_tensorflow_nor_polars(write):
    script = "import sys, expframe.vectors as v; print(v.load(sys.argv[1]), {'tensorflow', 'polars'} & {*sys.modules})"
    root = Path(expframe.__file__).parents[1]
    command = [sys.executable, "-B", "-c", script, write("oak 1.0 2.0\nelm 3.0 4.0\n")]
    assert subprocess.check_output(command, cwd=root, text=True) == "Vectors(2 words x 2) set()\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"encoding": "utf-9"}, "'utf-9' is not a text encoding"),
        ({"encoding": "hex"}, "'hex' is not a text encoding"),
        ({"words": "oak"}, "not one string"),
        ({"words": ["oak", 7]}, "7 is not"),
    ],
)
def test_a_bad_argument_is_refused(write, arguments, complaint):
    with pytest.raises(UserError, match=complaint):
        load(write("oak 1.0 2.0\n"), **arguments)
