"""The examples in the README and the docs work, and the pages agree with each other and with the code.

Each page's code blocks are taken in order, in an empty folder:

- A block that begins `# name.ext` is appended to that file, for the blocks after it to use.
- Any other `sh` or `python` block is run. A page's Python blocks share one namespace.
- `console` blocks, which need the reader's own files, and other `yaml` blocks are only shown.

A tiny model stands in for the one that the tutorial downloads.
"""

import io
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import expframe
from expframe.cli import main
from tests.support import CHECKOUT, TINY_MODELS

DOCS = CHECKOUT / "docs"
README = CHECKOUT / "README.md"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
PROGRAM = "python -m expframe "
HUB_MODEL = "hf:sentence-transformers/all-MiniLM-L6-v2"
RUNNABLE = {"sh", "python"}
ONLY_SHOWN = {"console", "yaml", "text", "mermaid"}


def code_blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


def shell(script):
    return subprocess.run(["bash", "-ec", script], check=True, stdout=subprocess.PIPE).stdout


def run_script(script, monkeypatch):
    """Runs expframe's commands in this process, so that TensorFlow is imported once, and all others in a shell."""
    pending = ""
    for line in script.replace("\\\n", " ").splitlines():
        before, program, arguments = line.partition(PROGRAM)
        if not program:
            pending += f"{line}\n"
            continue
        shell(pending)
        pending, piped = "", shell(before.rstrip("| "))
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(piped))))
        assert main(shell(f"printf '%s\\0' {arguments}").decode().split("\0")[:-1]) == 0, line
    shell(pending)


def append_to_file(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def public_members(instance):
    return [name for name in dir(instance) if not name.startswith("_")]


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if RUNNABLE & {language for language, _ in code_blocks(page)}],
    ids=lambda page: page.stem,
)
def test_the_examples_work(page, monkeypatch):
    namespace = {}
    for language, text in code_blocks(page):
        if file_name := re.match(r"# ([\w/]+\.\w+)\n", text):
            append_to_file(Path(file_name[1]), text.replace(HUB_MODEL, str(TINY_MODELS / "bert")))
        elif language == "sh":
            run_script(text, monkeypatch)
        elif language == "python":
            exec(compile(text, f"<a block of {page.name}>", "exec"), namespace)
    for module in Path().glob("*.py"):
        assert sys.modules.pop(module.stem, None), f"no example imports {module}, so it was never run"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_no_code_block_is_skipped_by_accident(page):
    """An indented block, or one marked `py` or `bash`, would not be run."""
    languages = [language for language, _ in code_blocks(page)]
    assert page.read_text("utf-8").count("```") == 2 * len(languages)
    assert set(languages) <= RUNNABLE | ONLY_SHOWN


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = README.read_text("utf-8")
    assert [page for page in PAGES[1:] if f"({page.relative_to(CHECKOUT).as_posix()})" not in readme] == []


def test_the_python_page_has_every_public_name():
    names = [
        *(f"expframe.{name}" for name in expframe.__all__),
        *(f"run.{name}" for name in public_members(expframe.Run)),
        *(f"vectors.{name}" for name in public_members(expframe.vectors.Vectors([], None))),
    ]
    page = (DOCS / "python.md").read_text("utf-8")
    assert [name for name in names if not re.search(rf"`{re.escape(name)}[`(]", page)] == []


def test_the_config_reference_is_in_step_with_the_code():
    reference = runpy.run_path(str(DOCS / "make_reference.py"))["reference"]
    assert (DOCS / "config.md").read_text("utf-8") == reference(), "run python docs/make_reference.py"
