import math
import re

import pytest

from tests.report.folders import of_class, page_body, words, write_run


def corners(path):
    return [(float(x), float(y)) for x, y in re.findall(r"[ML]([\d.]+) ([\d.]+)", path.get("d"))]


def losses(values):
    return [{"step": step, "split": "train", "loss": value} for step, value in enumerate(values, start=1)]


def test_a_restore_is_marked_on_the_curve_at_its_step():
    write_run("a", starts=[{"kind": "first_run", "step": 0}, {"kind": "restore", "step": 15}])
    chart = of_class(page_body(), "chart")[0]
    (mark,), (first, second, _) = of_class(chart, "restore"), corners(of_class(chart, "curve")[0])
    ((x, top),) = corners(mark)
    assert (x, top + 5) == pytest.approx([(a + b) / 2 for a, b in zip(first, second, strict=True)], abs=0.11)
    assert words(mark) == "a: restored at step 15"


def test_a_long_curve_is_thinned_and_keeps_its_spike():
    write_run("a", history=losses([9 if step == 2345 else 1 for step in range(5000)]))
    points = corners(of_class(page_body(), "curve")[0])
    assert len(points) < 300
    assert len({y for _, y in points}) == 2


def test_a_value_that_is_not_finite_leaves_a_gap():
    write_run("a", history=losses([3, 2, math.nan, math.inf, 2, 1]))
    assert re.sub("[^ML]", "", of_class(page_body(), "curve")[0].get("d")) == "MLML"


def test_a_loss_that_spans_many_powers_of_ten_gets_a_logarithmic_axis():
    write_run("a", history=losses([100, 1, 0.01]))
    page = page_body()
    top, middle, bottom = (y for _, y in corners(of_class(page, "curve")[0]))
    assert middle == pytest.approx((top + bottom) / 2, abs=0.11)
    assert words(page.find(".//figcaption")) == "train.loss log scale"
