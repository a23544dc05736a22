import pytest

from tests.browser import new_tab
from tests.report.folders import HOSTILE, VECTORS, report, write_run


@pytest.fixture
def tab():
    with new_tab() as tab:
        yield tab


def test_clicks_sort_the_table_and_hostile_text_stays_text(tab):
    write_run("ten", {"model.encoder.units": 10}, 0.9)
    write_run("nine", {"model.encoder.units": 9}, -0.25)
    write_run("failed", {"model.encoder.units": 100}, status="failed", metrics={})
    sample = f"</td></script>{HOSTILE}"
    write_run(
        HOSTILE,
        {"model.head._target_": HOSTILE, f"model.encoder.{HOSTILE}": HOSTILE, "train.monitor": HOSTILE},
        history=[{"step": 1, "split": "dev", HOSTILE: 1}],
        status=HOSTILE,
        metrics={"dev": {"accuracy": 0.5, HOSTILE: 1}},
        starts=[{"kind": "restore", "step": 1}],
        samples=[{HOSTILE: sample}],
        sources={"embedding": [{"summary": HOSTILE, "coverage": VECTORS["coverage"] | {"missed": [HOSTILE]}}]},
    ).joinpath("traceback.txt").write_text(HOSTILE)
    complaints, requests = [], []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(address := report("report.html").absolute().as_uri())

    def sorted_by(heading):
        tab.locator("#runs th", has_text=heading).click()
        return tab.locator("#runs td:first-child").all_text_contents()

    assert sorted_by("dev.accuracy") == ["ten", HOSTILE, "nine", "failed"]
    assert sorted_by("dev.accuracy") == ["nine", HOSTILE, "ten", "failed"]
    assert sorted_by("model.encoder.units") == [HOSTILE, "nine", "ten", "failed"]

    tab.locator("#runs a", has_text="nine").hover()
    assert set(tab.locator("#curves .picked > title").all_text_contents()) == {"nine"}
    assert not tab.locator(".run", has_text="nine").locator(".diagram").is_visible()
    tab.locator("#runs a", has_text="nine").click()
    assert tab.locator(".run", has_text="nine").locator(".diagram").is_visible()

    assert sample in tab.locator(".samples td").all_text_contents()
    assert tab.locator("img, b, [onerror]").count() == 0
    assert tab.title() == "runs · expframe report"
    assert (complaints, requests) == ([], [address])
