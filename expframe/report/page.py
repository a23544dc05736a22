"""A comparison as one self-contained HTML page: two sortable tables, the learning curves, and a card for each run."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import yaml

from expframe.config.identity import COMMAND_KEYS
from expframe.report.analysis_page import analysis_section
from expframe.report.charts import Line, chart
from expframe.report.comparison import Comparison
from expframe.report.diagram import diagram, legend
from expframe.report.markup import Content, Markup, document, tag
from expframe.report.ranking import Group, printable
from expframe.report.stored import Coverage, StoredRun

_COLOURS = 8
_STRIP_WIDTH = 120


def to_html(comparison: Comparison) -> str:
    return document(f"{comparison.title} · expframe report", _sections(comparison), __package__)


def _sections(comparison: Comparison) -> Iterator[Content]:
    runs = comparison.runs
    statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(run.status for run in runs).most_common())
    total = f"{len(runs):,} {'runs' if len(runs) > 1 else 'run'}: {statuses}"
    yield tag("header", tag("h1", comparison.title), tag("p", total, class_="quiet"))
    if comparison.warnings:
        yield tag("ul", (tag("li", warning) for warning in comparison.warnings), class_="notes")
    better = {run.monitor: "higher" if run.higher_is_better else "lower" for run in reversed(runs) if run.monitor}
    ranking = "; ".join(f"{monitor}, {way} is better" for monitor, way in reversed(better.items()))
    ranking = ranking and f"Ranked by {ranking}; ties go to the lower loss. "
    scores = "Scores of each run's best checkpoint. Click a heading to sort."
    if any(group.monitor and len(group.entries) > 1 for group in comparison.groups):
        means = f"{ranking}Mean ± standard deviation of finished runs."
        yield _section(f"Over {comparison.repeats}", means, _seeds_table(comparison))
        yield _curves(comparison)
        yield _section("Runs", scores, _runs_table(comparison))
    else:
        yield _section("Runs", ranking + scores, _runs_table(comparison))
        yield _curves(comparison)
    cards = (_card(run, place, number) for place, number, run in _numbered(comparison))
    yield _section("Each run", None, tag("div", cards, class_="panel"))


def _curves(comparison: Comparison) -> Markup | None:
    lines = [Line(run, _marks(place, number), f"#run-{number}") for place, number, run in _numbered(comparison)]
    others = [name for run in comparison.runs for name in run.curves if name.startswith("dev.")]
    metrics = dict.fromkeys([*(run.monitor for run in comparison.runs), "dev.loss", "train.loss", *others])
    if not (charts := list(filter(None, (chart(metric, lines) for metric in metrics)))):
        return None
    explanation = [tag("i", class_="key restored"), "marks a restore. Point at a row or a line to pick it out."]
    return _section("Learning curves", explanation, tag("div", charts, class_="panel charts", id="curves"))


def _section(title: str, explanation: Content, content: Content) -> Markup:
    return tag("section", tag("div", tag("h2", title), tag("p", explanation, class_="quiet"), class_="title"), content)


def _marks(place: int, number: int | None = None) -> dict[str, object]:
    """The attributes that link a group's or a run's rows and lines in page.js. Only the best groups get a colour."""
    return {"class_": f"c{place}" if place < _COLOURS else "rest", "data_group": place, "data_run": number}


def _numbered(comparison: Comparison) -> Iterator[tuple[int, int, StoredRun]]:
    """(its group's place in the ranking, its own number, the run) for each run."""
    placed = ((place, run) for place, group in enumerate(comparison.groups) for run in group.entries)
    return ((place, number, run) for number, (place, run) in enumerate(placed))


def _badge(status: str) -> Markup:
    return tag("span", status, class_="status", data_status=status)


def _seeds_table(comparison: Comparison) -> Markup:
    keys, scores = comparison.group_keys, comparison.scores
    rows, ranks = [], dict[str, int]()
    for place, group in enumerate(comparison.groups):
        if not group.monitor:
            continue
        counted = len(group.values(group.monitor))
        ranks[group.monitor] = rank = ranks.get(group.monitor, 0) + 1
        left_out = tag("small", f" of {len(group.entries)}") if counted < len(group.entries) else None
        cells = [
            _cell([tag("i", class_="swatch"), str(rank) if counted else ""], place),
            *(_setting_cell(group.entries[0], key) for key in keys),
            _cell([str(counted), left_out], counted, "number"),
            tag("td", _strip_plot(group, comparison.groups)),
            *(_mean_cell(group, name, best=rank == 1 and name == group.monitor) for name in scores),
        ]
        rows.append(tag("tr", cells, **_marks(place)))
    count = "seeds" if comparison.repeats == "seeds" else "runs"
    headings = [*map(_heading, ["rank", *keys]), _heading(count, "number"), tag("th")]
    return _table("settings", [headings, _score_headings(comparison)], rows)


def _runs_table(comparison: Comparison) -> Markup:
    rows = []
    for place, number, run in _numbered(comparison):
        link = tag("a", run.name, href=f"#run-{number}", title=run.name, class_="clipped")
        cells = [
            _cell([tag("i", class_="swatch"), link], run.name),
            *(_setting_cell(run, key) for key in comparison.keys),
            _cell(_badge(run.status), run.status),
            _cell(None if run.step is None else f"{run.step:,}", run.step, "number"),
            *(_cell(_format_score(score), score, "number") for score in map(run.metrics.get, comparison.scores)),
        ]
        rows.append(tag("tr", cells, **_marks(place, number)))
    headings = [*map(_heading, ["run", *comparison.keys, "status"]), _heading("step", "number")]
    return _table("runs", [headings, _score_headings(comparison)], rows)


def _table(name: str, headings: Content, rows: Content) -> Markup:
    table = tag("table", tag("thead", tag("tr", headings)), tag("tbody", rows), id=name, class_="sortable")
    return tag("div", table, class_="panel scrolls")


def _heading(key: str, css_class: str | None = None, first_sort: str | None = None) -> Markup:
    """A dotted key's last name stands below the rest, which keeps its column narrow."""
    start, dot, last = key.rpartition(".")
    button = tag("button", tag("small", start + dot) if dot else None, last, type="button")
    return tag("th", button, scope="col", class_=css_class, data_first=first_sort)


def _score_headings(comparison: Comparison) -> Iterator[Markup]:
    """The first click puts the best on top, as far as the runs tell which way is better."""
    higher = {run.monitor.partition(".")[2]: run.higher_is_better for run in reversed(comparison.runs)}
    for name in comparison.scores:
        metric = name.partition(".")[2]
        yield _heading(name, "number", "descending" if higher.get(metric, metric != "loss") else "ascending")


def _setting_cell(run: StoredRun, key: str) -> Markup:
    if key not in run.settings:
        return tag("td")
    value, text = run.settings[key], printable(run.settings[key])
    return _cell(tag("code", text, title=text, class_="clipped"), value if type(value) in (int, float) else text)


def _cell(content: Content, order: Any, css_class: str | None = None) -> Markup:
    """`order` is the value that the cell sorts by. Without one it stays at the bottom."""
    if order is None or (isinstance(order, float) and not math.isfinite(order)):
        return tag("td", content, class_=css_class)
    attribute = "data_text" if isinstance(order, str) else "data_number"
    return tag("td", content, class_=css_class, **{attribute: str(order)})


def _mean_cell(group: Group[StoredRun], metric: str, best: bool) -> Markup:
    mean, spread = group.mean(metric), group.spread(metric)
    digits = _format_score(mean)
    # The spread gets the mean's decimal places, so that a column lines up.
    spec = ".2g" if "e" in digits else f".{len(digits.partition('.')[2])}f"
    more = None if spread is None else tag("small", f" ± {spread:{spec}}")
    return _cell([tag("strong" if best else "span", digits), more], mean, "number")


def _format_score(value: float | None) -> str:
    return "" if value is None else f"{value:#.4g}".rstrip(".")


def _strip_plot(group: Group[StoredRun], groups: Sequence[Group[StoredRun]]) -> Markup | None:
    """A dot for each seed and a bar for their mean, on a scale that the rows share, so that overlap shows."""
    if (mean := group.mean(group.monitor)) is None:
        return None
    values = [value for other in groups if other.monitor == group.monitor for value in other.values(group.monitor)]
    low, high = min(values), max(values)
    if low == high:
        return None

    def place(value: float) -> float:
        return 6 + (_STRIP_WIDTH - 12) * (value - low) / (high - low)

    return tag(
        "svg",
        tag("title", f"{group.monitor} of each run, from {low:.4g} to {high:.4g}"),
        tag("line", x1=0, x2=_STRIP_WIDTH, y1=8, y2=8, class_="grid"),
        (tag("circle", cx=place(value), cy=8, r=3.5) for value in group.values(group.monitor)),
        tag("line", x1=place(mean), x2=place(mean), y1=1, y2=15, class_="mean"),
        width=_STRIP_WIDTH,
        height=16,
        class_="strip",
    )


def _card(run: StoredRun, place: int, number: int) -> Markup:
    score = f"{run.monitor} {run.metrics[run.monitor]:.4g}" if run.monitor in run.metrics else None
    title = [tag("i", class_="swatch"), tag("span", run.name, class_="name")]
    summary = tag("summary", title, tag("span", score, class_="score"), _badge(run.status))
    colour = _marks(place)["class_"]
    charts = (chart(name, [Line(run, {"class_": colour})]) for name in dict.fromkeys((run.monitor, "train.loss")))
    model = [tag("h3", "Model"), diagram(run.components), legend()] if run.components else None
    evidence = tag("div", tag("div", charts, class_="charts"), _sources(run), _samples(run), class_="evidence")
    body = tag(
        "div",
        tag("p", (tag("code", f"{key}={printable(value)}") for key, value in run.settings.items()), class_="chips"),
        tag("p", " · ".join(_facts(run)), class_="quiet"),
        (tag("p", problem, class_="problem") for problem in run.problems),
        tag("div", tag("div", model, class_="model"), evidence, class_="columns"),
        analysis_section(run.analysis),
        _config(run),
        class_="body",
    )
    return tag("details", summary, body, id=f"run-{number}", open=None if number else "", class_=f"run {colour}")


def _facts(run: StoredRun) -> Iterator[str]:
    if run.step is not None:
        yield f"{run.step:,} steps"
    if run.best_step is not None:
        yield f"best at step {run.best_step:,}"
    if run.restores:
        yield "restored at step " + "; ".join(f"{step:,}" for step in run.restores)
    if run.components:
        yield f"{sum(component.parameters for component in run.components):,} parameters"


def _sources(run: StoredRun) -> Iterator[Content]:
    for component in run.components:
        for summary, coverage in component.sources:
            title = "Vector coverage" if coverage else "Pretrained source"
            yield tag("h3", title, tag("code", component.name))
            # A summary's further lines list the missed words, which the coverage has in full.
            yield tag("p", summary.partition("\n")[0] if coverage else summary, class_="lines")
            if coverage:
                yield _coverage(coverage)


def _coverage(coverage: Coverage) -> Iterator[Markup]:
    shares = {"words": coverage.found / max(1, coverage.words), "tokens": coverage.token_share}
    bars = (
        [tag("span", name), tag("progress", value=f"{share:.4f}", aria_label=name), tag("span", f"{share:.1%}")]
        for name, share in shares.items()
    )
    yield tag("div", bars, class_="coverage")
    if coverage.missed:
        missed = (tag("code", word) for word in coverage.missed)
        yield tag("p", tag("span", "Commonest missed", class_="quiet"), missed, class_="chips")


def _samples(run: StoredRun) -> Iterator[Markup]:
    if names := list(dict.fromkeys(name for sample in run.samples for name in sample)):
        yield tag("h3", "Sample predictions")
        rows = (tag("tr", (tag("td", sample.get(name), dir="auto") for name in names)) for sample in run.samples)
        head = tag("thead", tag("tr", (tag("th", name, scope="col") for name in names)))
        yield tag("table", head, tag("tbody", rows), class_="samples")


def _config(run: StoredRun) -> Markup | None:
    if not run.config:
        return None
    config = {key: value for key, value in run.config.items() if key not in COMMAND_KEYS}
    text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
    return tag("details", tag("summary", "Config"), tag("pre", text), class_="config")
