"""The page's section on one run."""

from collections.abc import Iterator

import yaml

from expframe.config.identity import COMMAND_KEYS
from expframe.report import diagram
from expframe.report.charts import Line, chart
from expframe.report.entries import Entry, shown
from expframe.report.markup import Content, Markup, tag
from expframe.report.parts import Coverage
from expframe.report.stored import StoredRun
from expframe.report.tables import badge, marks


def card(entry: Entry, run: StoredRun, place: int, number: int) -> Markup:
    score = f"{run.monitor} {run.metrics[run.monitor]:.4g}" if run.monitor in run.metrics else None
    summary = tag(
        "summary",
        tag("i", class_="swatch"),
        tag("span", run.name, class_="name"),
        tag("span", score, class_="score"),
        badge(run.status),
    )
    line = Line(run, {"class_": marks(place)["class_"]})
    charts = (chart(name, [line]) for name in dict.fromkeys((run.monitor, "train.loss")))
    model = [tag("h3", "Model"), diagram.diagram(run.parts), diagram.legend()] if run.parts else None
    body = tag(
        "div",
        tag("p", (tag("code", f"{key}={shown(value)}") for key, value in entry.settings.items()), class_="chips"),
        tag("p", " · ".join(_facts(run)), class_="quiet"),
        (tag("p", problem, class_="problem") for problem in run.problems),
        tag(
            "div",
            tag("div", model, class_="model"),
            tag("div", tag("div", charts, class_="charts"), _sources(run), _samples(run), class_="evidence"),
            class_="columns",
        ),
        _config(run),
        class_="body",
    )
    return tag(
        "details", summary, body, id=f"run-{number}", open=None if number else "", class_=f"run {line.marks['class_']}"
    )


def _facts(run: StoredRun) -> Iterator[str]:
    if run.step is not None:
        yield f"{run.step:,} steps"
    if run.best_step is not None:
        yield f"best at step {run.best_step:,}"
    if run.restores:
        yield "restored at step " + "; ".join(f"{step:,}" for step in run.restores)
    if run.parts:
        yield f"{sum(part.parameters for part in run.parts):,} parameters"


def _sources(run: StoredRun) -> Iterator[Content]:
    for part in run.parts:
        for source in part.sources:
            title = "Vector coverage" if source.coverage else "Pretrained source"
            yield tag("h3", title, tag("code", part.name))
            # A summary's further lines list the missed words, which the coverage has in full.
            yield tag("p", source.summary.partition("\n")[0] if source.coverage else source.summary, class_="lines")
            if source.coverage:
                yield _coverage(source.coverage)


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
