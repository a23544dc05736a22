import math

import pytest

from tests.browser import new_tab
from tests.serving.support import server


@pytest.fixture
def tab():
    with new_tab() as tab:
        yield tab


def test_the_page_shows_answers_and_errors_as_text(tab, reviews):
    complaints, requests = [], []
    tab.on("console", lambda message: complaints.append(message.text))
    tab.on("pageerror", complaints.append)
    tab.on("request", lambda request: requests.append(request.url))
    with server(reviews, "decode.n_best=2", "max_request_bytes=100") as client:
        tab.goto(root := f"http://127.0.0.1:{client.port}")
        assert tab.locator("h1").text_content() == "my <reviews>"

        tab.get_by_label("text").fill("été <i>x</i>")
        tab.get_by_role("button", name="Predict").click()
        tab.locator(".row").first.wait_for()
        expected = client.predict(instances=["été <i>x</i>"])["predictions"][0]
        assert tab.locator(".answer").all_text_contents() == ["<b>meh</b>", expected["n_best_answer"][1]]
        assert tab.locator(".score").first.text_content() == f"{math.exp(expected['score']):.1%}"
        assert tab.locator("b, i").count() == 0
        assert (complaints, requests) == ([], [f"{root}/", f"{root}{client.path}:predict"])

        tab.get_by_label("text").fill("long " * 100)
        tab.keyboard.press("Control+Enter")
        assert "100 bytes" in tab.locator(".error").text_content()

    tab.get_by_role("button", name="Predict").click()
    tab.get_by_text("The server did not answer").wait_for()
