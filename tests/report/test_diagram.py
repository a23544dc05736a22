from itertools import combinations

import pytest

from tests.report.folders import VECTORS, of_class, page_body, words, write_run


def boxes(page):
    """By name."""
    return {box.findtext("text"): box for box in of_class(page, "diagram")[0].iter("g")}


def test_the_diagram_tells_pretrained_frozen_and_new_parts_apart():
    write_run("a", {"model.embedding.freeze": True})
    assert {name: (box.get("class"), words(box.find("title"))) for name, box in boxes(page_body()).items()} == {
        "data.text": ("field", "data.text"),
        "data.label": ("field", "data.label"),
        "embedding": ("pretrained frozen", "embedding Embedding · 5,200 pretrained, frozen"),
        "encoder": ("new", "encoder RNN · 1,888 new"),
        "pool": ("plain", "pool Pool"),
        "head": ("new", "head not_installed.Head · 24 new"),
    }


@pytest.mark.parametrize(
    ("freeze", "facts", "state"),
    [
        ({"until_step": 1000}, {}, "new, frozen until step 1,000"),
        ({"except": "bias"}, {}, "new, partly frozen"),
        ({"only": "kernel|bias"}, {}, "new, frozen"),
        (False, {"sources": {"encoder": [{"summary": "a graph"}]}}, "pretrained, fine-tuned"),
        (False, {"sources": {"encoder": [VECTORS | {"variables": ["encoder/bias"]}]}}, "partly pretrained, fine-tuned"),
        (False, {"forked_from": {"path": "b", "step": 1}}, "forked, fine-tuned"),
    ],
)
def test_a_box_says_where_its_weights_came_from_and_how_far_they_are_frozen(freeze, facts, state):
    write_run("a", {"model.encoder.freeze": freeze}, **facts)
    assert words(boxes(page_body())["encoder"].find("title")) == f"encoder RNN · 1,888 {state}"


def test_every_wire_is_drawn_downwards_and_no_boxes_overlap():
    write_run("a", {"model.second": {"_target_": "mine.Head", "inputs": {"x": "embedding", "y": "data.label"}}})
    page = page_body()
    at = {
        name: [int(box.find("rect").get(key)) for key in ("x", "y", "width", "height")]
        for name, box in boxes(page).items()
    }
    assert len(of_class(page, "arrow")) == 8
    assert at["data.text"][1] < at["embedding"][1] < at["encoder"][1] < at["pool"][1] < at["head"][1]
    for (x, y, width, height), (x2, y2, width2, height2) in combinations(at.values(), 2):
        assert x + width < x2 or x2 + width2 < x or y + height < y2 or y2 + height2 < y
