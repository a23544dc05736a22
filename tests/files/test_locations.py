import hashlib
from pathlib import Path

import pytest

from expframe.core.errors import UserError
from expframe.files.cache import cache_root
from expframe.files.inputs import check_exists, locate
from expframe.files.locations import Location, display_name, is_local, parse_location

HEX = hashlib.sha256(b"text").hexdigest()


@pytest.mark.parametrize(
    ("location", "parts"),
    [
        ("a.zip#member=b/c.txt", ("a.zip", "b/c.txt")),
        (f"a.zip#sha256={HEX.upper()}&member=R&D #1.txt", ("a.zip", "R&D #1.txt", HEX)),
        (f"https://host.invalid/a?x=1&y=2#member=b&sha256={HEX}", ("https://host.invalid/a?x=1&y=2", "b", HEX)),
        ("c#/notes#2.zip#member=b", ("c#/notes#2.zip", "b")),
        ("notes#2.txt", ("notes#2.txt",)),
    ],
)
def test_a_fragment_is_taken_apart(location, parts):
    assert parse_location(location) == Location(*parts)


def test_an_existing_file_wins_over_a_fragment():
    Path("a").touch()
    Path("a#member=b").touch()
    assert locate("a#member=b") == Path("a#member=b")


@pytest.mark.parametrize(
    ("location", "complaint"),
    [
        ("a.zip#memebr=b", "memebr is not a setting"),
        ("a.zip#member=", "exactly one value"),
        ("a.zip#member=b&member=c", "exactly one value"),
        ("a.zip#sha256=abc", "64 hexadecimal digits"),
        ("#member=b", "names no file"),
        ("s3://bucket/a", "only http and https"),
        ("https:///a", "names no host"),
        ("http://host.invalid:port/a", "not a valid URL"),
        ("hf:a/b/c", "not a model's name"),
        ("gone.zip#member=b", "gone.zip does not exist"),
        ("gone/glove.txt", "does not exist"),
        ("here/glove", "does not exist"),
        ("./gone/glove", "does not exist"),
    ],
)
def test_a_bad_location_is_refused_beforehand(location, complaint):
    Path("here").mkdir()
    with pytest.raises(UserError, match=complaint):
        check_exists(location)


@pytest.mark.parametrize("location", ["https://host.invalid/a", "hf:gpt2", "hf:org/name@main", "org/name-v1.5"])
def test_what_is_remote_is_accepted_and_not_fetched(location):
    check_exists(location)
    assert not list(cache_root().iterdir())


@pytest.mark.parametrize(
    ("location", "complaint"), [("hf:org/name", "where a file is needed"), ("org/name", "does not exist")]
)
def test_a_model_is_refused_where_a_file_is_needed(location, complaint):
    with pytest.raises(UserError, match=complaint):
        check_exists(location, models=False)


def test_a_models_name_is_not_local():
    assert not is_local("hf:org/name")


def test_the_sha256_of_a_local_file_is_checked_each_time_it_changes():
    Path("a").write_text("text")
    assert locate(f"a#sha256={HEX}") == Path("a")
    Path("a").write_text("test")
    with pytest.raises(UserError, match=f"a has the sha256 9f86d081.*, and not {HEX}"):
        locate(f"a#sha256={HEX}")


@pytest.mark.parametrize(
    ("location", "name"),
    [
        ("data/glove.6B.zip#member=all/glove.6B.50d.txt", "glove.6B.50d.txt"),
        (f"https://host.invalid/my%20glove.gz?download=1#sha256={HEX}", "my glove.gz"),
        ("models/tiny/", "tiny"),
        ("hf:org/name", "org/name"),
    ],
)
def test_a_location_has_a_short_name(location, name):
    Path("models").mkdir()
    assert display_name(location) == name
