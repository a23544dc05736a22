"""One run as a piece of HTML for a notebook's output: its state, its scores and its learning curves."""

from collections.abc import Iterator
from pathlib import Path

from expframe.core import warn
from expframe.report.charts import Line, chart
from expframe.report.markup import Content, Markup, tag
from expframe.report.stored import StoredRun, find_runs

_CLASS = "expframe-run"
# Each rule is confined to our own element. Colours derive from the notebook's text, so they suit any theme.
_RULES = {
    "p": "margin: 4px 0; overflow-wrap: anywhere",
    "table": "margin: 8px 0; border-collapse: collapse; color: inherit; font: inherit",
    ":is(th, td)": "padding: 3px 10px; text-align: right; font-variant-numeric: tabular-nums",
    ".charts": "display: flex; flex-wrap: wrap; gap: 8px 16px",
    "figure": "margin: 0; width: 300px; max-width: 100%",
    "svg": "display: block; width: 100%; height: auto; overflow: visible",
    "text": "fill: currentColor; opacity: 0.75; font-size: 13px",
    ".grid": "stroke: currentColor; opacity: 0.15",
    ".axis": "stroke: currentColor; opacity: 0.5",
    ":is(.curve, .restore)": "fill: none; stroke: #3987e5; stroke-width: 2; stroke-linecap: round",
    ".point": "stroke-width: 7",
}
_STYLE = Markup("".join(f".{_CLASS} {selector} {{{rule}}}" for selector, rule in _RULES.items()))


def run_to_html(path: Path) -> str | None:
    """None if the folder no longer holds a run."""
    run = next(find_runs(path, warn), None)
    return None if run is None else tag("div", tag("style", _STYLE), _parts(run, path), class_=_CLASS)


def _parts(run: StoredRun, path: Path) -> Iterator[Content]:
    state = run.status if run.step is None else f"{run.status} at step {run.step:,}"
    yield tag("p", tag("strong", "Run"), " ", tag("code", str(path)))
    yield tag("p", state, None if run.best_step is None else f"; the best checkpoint is of step {run.best_step:,}")
    yield (tag("p", problem) for problem in run.problems)
    yield _scores(run)
    others = [name for name in run.curves if name.startswith("dev.")]
    metrics = dict.fromkeys([run.monitor, "dev.loss", "train.loss", *others])
    yield tag("div", (chart(metric, [Line(run, {})]) for metric in metrics), class_="charts")


def _scores(run: StoredRun) -> Markup | None:
    """Those of the best checkpoint, with a row for each split."""
    rows: dict[str, dict[str, str]] = {}
    for key, value in run.metrics.items():
        split, _, name = key.partition(".")
        if split != "train":
            rows.setdefault(split, {})[name] = f"{value:.4g}"
    if not (names := dict.fromkeys(name for row in rows.values() for name in row)):
        return None
    head = tag("tr", (tag("th", name) for name in ["", *names]))
    body = (tag("tr", tag("th", split), (tag("td", row.get(name)) for name in names)) for split, row in rows.items())
    return tag("table", tag("thead", head), tag("tbody", body))
