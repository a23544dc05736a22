"""A comparison as one HTML page that needs no other file."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterator
from importlib.resources import files

from expframe.report.cards import card
from expframe.report.charts import Line, chart
from expframe.report.comparison import Comparison
from expframe.report.markup import Content, Markup, tag
from expframe.report.tables import groups_table, marks, numbered, runs_table


def page(comparison: Comparison) -> str:
    style, script = (Markup(files("expframe.report").joinpath(it).read_text("utf-8")) for it in ("page.css", "page.js"))
    # Should any text ever get past the escaping, the browser still runs and fetches nothing.
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'),
        Markup(f'<meta http-equiv="Content-Security-Policy" content="{policy}">'),
        tag("title", f"{comparison.title} · expframe report"),
        tag("style", style),
    )
    body = tag("body", tag("main", _sections(comparison)), tag("script", script))
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _sections(comparison: Comparison) -> Iterator[Content]:
    runs = comparison.runs
    statuses = ", ".join(f"{count:,} {status}" for status, count in Counter(it.status for it in runs).most_common())
    total = f"{len(runs):,} run{'s' * (len(runs) > 1)}: {statuses}"
    yield tag("header", tag("h1", comparison.title), tag("p", total, class_="quiet"))
    if comparison.notes:
        yield tag("ul", (tag("li", note) for note in comparison.notes), class_="notes")
    ways = {it.monitor: "higher" if it.higher_is_better else "lower" for it in reversed(runs) if it.monitor}
    ranking = "; ".join(f"{monitor}, {way} is better" for monitor, way in reversed(ways.items()))
    ranking = ranking and f"Ranked by {ranking}; ties go to the lower loss. "
    scores = "Scores of each run's best checkpoint. Click a heading to sort."
    if any(group.monitor and len(group.entries) > 1 for group in comparison.groups):
        yield _section("Over seeds", f"{ranking}Mean ± standard deviation of finished runs.", groups_table(comparison))
        yield _curves(comparison)
        yield _section("Runs", scores, runs_table(comparison))
    else:
        yield _section("Runs", ranking + scores, runs_table(comparison))
        yield _curves(comparison)
    cards = (card(entry, runs[entry], place, number) for place, number, entry in numbered(comparison))
    yield _section("Each run", None, tag("div", cards, class_="panel"))


def _curves(comparison: Comparison) -> Markup | None:
    runs = comparison.runs
    lines = [Line(runs[entry], marks(place, number), f"#run-{number}") for place, number, entry in numbered(comparison)]
    others = [name for run in runs.values() for name in run.curves if name.startswith("dev.")]
    metrics = dict.fromkeys([*(entry.monitor for entry in runs), "dev.loss", "train.loss", *others])
    if not (charts := [it for metric in metrics if (it := chart(metric, lines))]):
        return None
    explanation = [tag("i", class_="key restored"), "marks a restore. Point at a row or a line to pick it out."]
    return _section("Learning curves", explanation, tag("div", charts, class_="panel charts", id="curves"))


def _section(title: str, explanation: Content, content: Content) -> Markup:
    return tag("section", tag("div", tag("h2", title), tag("p", explanation, class_="quiet"), class_="title"), content)


def _digest(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
