"""Learning curves, as inline SVG."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from expframe.report.markup import Markup, tag
from expframe.report.stored import Curve, StoredRun

_WIDTH, _HEIGHT = 380, 220
_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 364, 10, 184
_MOST_POINTS = 240
# A loss that spans more than this factor gets a logarithmic axis, or its first steps would flatten the rest.
_WIDE_RANGE = 50


@dataclass(frozen=True)
class Line:
    """One run's line in a chart."""

    run: StoredRun
    marks: dict[str, object]
    """The attributes that give it its colour, and tie it to its rows in the tables."""
    link: str | None = None


@dataclass(frozen=True)
class _Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: int
    end: int
    logarithmic: bool = False

    def pixel(self, value: float) -> float:
        low, high, scaled = map(math.log if self.logarithmic else float, (self.low, self.high, value))
        return self.start + (self.end - self.start) * (scaled - low) / (high - low)

    def ticks(self, finest: float = 0) -> list[float]:
        if self.logarithmic:
            powers = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            factors = (0.3, 1, 3) if len(powers) < 4 else (1,)
            ticks = {float(f"{factor}e{power}") for power in powers[:: len(powers) // 6 + 1] for factor in factors}
            return sorted(tick for tick in ticks if self.low <= tick <= self.high)
        rough = max((self.high - self.low) / 6, finest)
        unit = 10.0 ** math.floor(math.log10(rough))
        gap = next(factor * unit for factor in (1, 2, 5, 10) if factor * unit >= rough)
        return [count * gap for count in range(math.ceil(self.low / gap), math.floor(self.high / gap) + 1)]


def chart(metric: str, lines: Sequence[Line]) -> Markup | None:
    """A metric by step, with the first line drawn on top. None if there is nothing to draw."""
    points = [point for line in lines for point in line.run.curves.get(metric, []) if math.isfinite(point[1])]
    if not points:
        return None
    lines = [line for line in lines if metric in line.run.curves]
    last = max(1, *(step for step, _ in points), *(step for line in lines for step in line.run.restores))
    x = _Axis(0, last, _LEFT, _RIGHT)
    low, high = min(value for _, value in points), max(value for _, value in points)
    if metric.endswith(".loss") and low > 0 and high > low * _WIDE_RANGE:
        y = _Axis(low, high, _BOTTOM - 6, _TOP, logarithmic=True)
    else:
        margin = max((high - low) * 0.04, abs(high) * 1e-3, 1e-9)
        y = _Axis(low - margin, high + margin, _BOTTOM, _TOP)
    drawing = tag(
        "svg",
        _axes(x, y),
        (_line(line, line.run.curves[metric], x, y) for line in reversed(lines)),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{metric} by step",
    )
    caption = tag("figcaption", metric, tag("small", " log scale") if y.logarithmic else None)
    return tag("figure", caption, drawing, class_="chart")


def _axes(x: _Axis, y: _Axis) -> Iterator[Markup]:
    for value in y.ticks():
        yield tag("line", x1=_LEFT, x2=_RIGHT, y1=y.pixel(value), y2=y.pixel(value), class_="grid")
        yield tag("text", f"{value:.5g}", x=_LEFT - 7, y=y.pixel(value) + 3.5, text_anchor="end")
    yield tag("line", x1=_LEFT, x2=_RIGHT, y1=_BOTTOM, y2=_BOTTOM, class_="axis")
    for step in x.ticks(finest=1):
        label = f"{step / 1000:,.0f}k" if x.high >= 10_000 and step else f"{step:,.0f}"
        yield tag("text", label, x=x.pixel(step), y=_BOTTOM + 15, text_anchor="middle")
    yield tag("text", "step", x=(_LEFT + _RIGHT) // 2, y=_HEIGHT - 4, text_anchor="middle")


def _line(line: Line, curve: Curve, x: _Axis, y: _Axis) -> Markup:
    path, pen = [], "M"
    for step, value in _downsampled(curve):
        if math.isfinite(value):
            # A stroke of no length shows a point that stands alone.
            path.append(f"{pen}{x.pixel(step):.1f} {y.pixel(value):.1f}" + ("h0" if pen == "M" else ""))
        pen = "L" if math.isfinite(value) else "M"
    finite = sorted(point for point in curve if math.isfinite(point[1]))
    restores = (
        tag(
            "path",
            tag("title", f"{line.run.name}: restored at step {step:,}"),
            d=f"M{x.pixel(step):.1f} {_height_at(step, finite, y) - 5:.1f}l5 5-5 5-5-5z",
            class_="restore",
        )
        for step in dict.fromkeys(line.run.restores)
        if finite
    )
    stroke = tag("path", d="".join(path), class_="curve" if len(finite) > 1 else "curve point")
    return tag("a" if line.link else "g", tag("title", line.run.name), stroke, restores, href=line.link, **line.marks)


def _height_at(step: int, curve: Curve, y: _Axis) -> float:
    """Where the drawn line passes a step, which may lie between two records."""
    after = bisect_left(curve, step, key=lambda point: point[0])
    (left, first), (right, second) = curve[max(after - 1, 0)], curve[min(after, len(curve) - 1)]
    share = (step - left) / (right - left) if right > left else 0
    return y.pixel(first) * (1 - share) + y.pixel(second) * share


def _downsampled(curve: Curve) -> Curve:
    """Keeps the ends, and the extremes of each stretch, so that a spike stays visible."""
    if len(curve) <= _MOST_POINTS:
        return curve
    size, kept = math.ceil(2 * len(curve) / _MOST_POINTS), {0, len(curve) - 1}
    for start in range(0, len(curve), size):
        stretch = range(start, min(start + size, len(curve)))
        kept |= {extreme(stretch, key=lambda index: curve[index][1]) for extreme in (min, max)}
    return [curve[index] for index in sorted(kept)]
