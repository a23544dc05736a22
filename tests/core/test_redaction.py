import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe import UserError
from expframe.core import progress, say, warn
from expframe.core.redaction import is_redacted, redact, without_credentials

FILE = "https://host.invalid/a.csv"
S3 = "X-Amz-Algorithm=AWS4&X-Amz-Credential=id{0}%2Fs3&X-Amz-Date=2026010{0}&X-Amz-Expires=60&X-Amz-Signature=5ecret{0}"


def masked(text):
    return re.sub(r"REDACTED-[0-9a-f]{8}", "*", redact(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{FILE}?id=1&token=abc#member=b", f"{FILE}?id=1&token=*#member=b"),
        (f"{FILE}?API_KEY=abc: line 3 is empty.", f"{FILE}?API_KEY=*: line 3 is empty."),
        (f"(see {FILE}?sig=a%2Fb.c==).", f"(see {FILE}?sig=*)."),
        (f"a={FILE}?token\\=abc\\=", f"a={FILE}?token\\=*"),
        (f"a={FILE}?key=a,b,{FILE}?key=c", f"a={FILE}?key=*,{FILE}?key=*"),
        (f"a={{path: '{FILE}?t=0123456789abcdefghijk'}}", f"a={{path: '{FILE}?t=*'}}"),
        (f"{FILE}?0123456789abcdefghijk", f"{FILE}?*"),
        ("https://host.invalid/Zoë's file.csv?token=abc", "https://host.invalid/Zoë's file.csv?token=*"),
        ("postgres://me:p@ss#1@host.invalid:1/db", "postgres://*:REDACTED@host.invalid:1/db"),
        ("https://abc@host.invalid/a", "https://*@host.invalid/a"),
    ],
)
def test_a_secret_is_hidden_and_the_text_around_it_kept(text, expected):
    assert masked(text) == expected
    assert redact(redact(text)) == redact(text)
    assert is_redacted(redact(text)) and not is_redacted(text)


@pytest.mark.parametrize(
    "text",
    [
        f"{FILE}?raw=true&tokenized=1&author=me&keyword=a&version=2",
        f"{FILE}?id=1A2b3C4d5E6f7G8h9I0jKlMn&f=glove.6B.50d_lowercase.txt",
        f"{FILE}#member=wiki/0123456789abcdefghijk&sha256={'a1' * 32}",
        f"{FILE}?token=${{oc.env:TOKEN}}",
        f"{FILE}?expires=1&se=2",
        "https://host.invalid:80?mail=me@host.invalid",
        "hf:org/name@main",
        "saved-by-wget.csv?token=abc",
    ],
)
def test_what_is_no_secret_is_left_alone(text):
    assert redact(text) == without_credentials(text) == text


@pytest.mark.parametrize(
    ("query", "left"),
    [
        ("token=abc{0}", ""),
        ("access_token=abc{0}.&id=1", "?id=1"),
        (f"versionId=7&{S3}", "?versionId=7"),
        ("AWSAccessKeyId=A{0}&Expires={0}&Signature=B{0}", ""),
        ("Policy=P{0}&Signature=B{0}&Key-Pair-Id=K{0}", ""),
        ("sp=r&st={0}&se={0}&sv={0}&sr=b&sig=B{0}#member=a", "#member=a"),
        ("se=1&token=abc{0}", "?se=1"),
    ],
)
def test_a_renewed_url_means_the_same_file_but_is_still_told_apart(query, left):
    old, new = (f"{FILE}?{query.format(number)}" for number in (1, 2))
    assert without_credentials(old) == without_credentials(new) == without_credentials(redact(new)) == FILE + left
    assert redact(old) != redact(new)


@pytest.mark.parametrize("query", ["id={}&token=abc", "key=file{}", "t=0123456789abcdefghijk{}"])
def test_what_may_choose_the_file_is_never_dropped(query):
    assert len({without_credentials(f"{FILE}?{query.format(number)}") for number in (1, 2)}) == 2


@given(st.text("aZ9%/+=._~-", min_size=1).filter(lambda token: not token.endswith(".")))
def test_a_token_is_hidden_alike_in_json_and_in_a_command(token):
    url = f"{FILE}?token={token}"
    assert masked(url) == f"{FILE}?token=*"
    assert (
        json.loads(redact(json.dumps([url, url]))) == shlex.split(redact(shlex.join([url, url]))) == [redact(url)] * 2
    )


def test_all_that_is_printed_or_raised_is_redacted(capsys, monkeypatch):
    monkeypatch.setattr("expframe.core.console._SECONDS_BETWEEN_LINES", 0)
    url = f"{FILE}?token=abc"
    say(url)
    warn(url)
    with progress(url, 2) as report:
        report(1)
    assert "".join([*capsys.readouterr(), repr(UserError(url))]).count(redact(url)) == 4
