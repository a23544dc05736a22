import runpy

from tests.support import CHECKOUT

DOCS = CHECKOUT / "docs"


def test_the_config_reference_is_in_step_with_the_code():
    reference = runpy.run_path(str(DOCS / "make_reference.py"))["reference"]
    assert (DOCS / "config.md").read_text("utf-8") == reference(), "run python docs/make_reference.py"
