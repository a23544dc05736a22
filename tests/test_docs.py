"""The manual's `sh` blocks are run page by page, in an empty folder. A block that begins `# name.ext` is a file."""

import io
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from expframe.cli import main
from tests.support import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]
PROGRAM = "python -m expframe "


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def shell(script):
    return subprocess.run(["bash", "-ec", script], check=True, stdout=subprocess.PIPE).stdout


def run(script, monkeypatch):
    """The shell does all but expframe's own commands, which stay in this process to import TensorFlow once."""
    pending = ""
    for line in script.replace("\\\n", " ").splitlines():
        before, ours, arguments = line.partition(PROGRAM)
        if not ours:
            pending += f"{line}\n"
            continue
        shell(pending)
        pending, piped = "", shell(before.rstrip("| "))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped))))
        assert main(shell(f"printf '%s\\0' {arguments}").decode().split("\0")[:-1]) == 0, line
    shell(pending)


@pytest.mark.parametrize("page", [it for it in PAGES if "sh" in dict(blocks(it))], ids=lambda it: it.stem)
def test_the_commands_work(page, monkeypatch):
    for language, text in blocks(page):
        if language == "sh":
            run(text, monkeypatch)
        elif named := re.match(r"# ([\w/]+\.\w+)\n", text):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            with Path(named[1]).open("a", encoding="utf-8") as file:
                file.write(text)


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page for page in PAGES[1:] if f"({page.relative_to(CHECKOUT).as_posix()})" not in readme] == []


def test_the_config_reference_is_in_step_with_the_code():
    reference = runpy.run_path(str(DOCS / "make_reference.py"))["reference"]
    assert (DOCS / "config.md").read_text("utf-8") == reference(), "run python docs/make_reference.py"
