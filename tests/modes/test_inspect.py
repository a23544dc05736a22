"""mode=inspect."""

import subprocess
import sys

from tests.support import CHECKOUT


def test_vectors_are_inspected_without_tensorflow(project):
    arguments = ["mode=inspect", f"input={project.path}/vectors.txt", "word=cat"]
    code = f"import sys, expframe.cli; expframe.cli.main({arguments}); print('tensorflow' in sys.modules)"
    printed = subprocess.check_output([sys.executable, "-B", "-c", code], cwd=CHECKOUT, text=True)
    assert "8 vectors x 6" in printed
    assert "Nearest to cat" in printed
    assert printed.endswith("False\n")
