"""Configs and sweeps that are small to write and huge once expanded."""

from pathlib import Path

import pytest

from expframe import UserError
from expframe.cli import main
from expframe.config.limits import MAX_DEPTH
from expframe.config.overrides import expand
from expframe.runs import resolve

BASE = "+experiment=seq2seq_w2v"
COPIES, DEEP = "copy over 10,000 values", "nested over 32 levels deep"


def levels(value, first="[x]"):
    """Ten entries, each of which holds the one before it nine times."""
    return [f"a0: &a0 {first}", *(f"a{n}: &a{n} " + value(f"a{n - 1}") for n in range(1, 10))]


ALIASES = levels(lambda name: f"[{', '.join([f'*{name}'] * 9)}]")
MERGES = levels(lambda name: f"{{<<: [{', '.join([f'*{name}'] * 9)}]}}", "{x: 1}")
TEXTS = levels(lambda name: f"${{{name}}}" * 9, "x")
RELATIVE = levels(lambda name: str([f"${{..{name}}}"] * 9))


def write(path, lines):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (ALIASES, rf"mine\.yaml, line 5: .*{COPIES}"),
        (MERGES, rf"mine\.yaml, line 5: .*{COPIES}"),
        ([f"a: &a {'x' * 100_000}", f"b: [{'*a, ' * 20}]"], COPIES),
        (TEXTS, f"^a5: .*{COPIES}"),
        (RELATIVE, f"^a4.*{COPIES}"),
        (["a: &a [*a]"], r"line 1: the alias \*a is inside"),
        ([f"{' ' * level}a:" for level in range(200)], f"line 33: .*{DEEP}"),
        (["a: " + "[" * 100_000], f"line 1: .*{DEEP}"),
        (["a0: &a0 x", *(f"a{n + 1}: &a{n + 1} [*a{n}]" for n in range(100))], DEEP),
        ([f"a{n}: ${{a{n + 1}}}" for n in range(500)], DEEP),
        (["a: " + "${" * 500 + "b" + "}" * 500], "nested too deeply"),
        (["defaults: [mine]"], "refers to itself"),
    ],
)
def test_a_file_is_refused_before_it_is_expanded(lines, message):
    write("conf/experiment/mine.yaml", lines)
    with pytest.raises(UserError, match=message):
        resolve(["+experiment=mine"])


def test_the_file_of_any_group_is_checked():
    write("conf/model/mine.yaml", ALIASES)
    with pytest.raises(UserError, match=rf"model/mine\.yaml.*{COPIES}"):
        resolve([BASE, "model=mine"])


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (f"hooks={{{', '.join(ALIASES)}}}", COPIES),
        (f"hooks={'{a:' * 200}1{'}' * 200}", DEEP),
        (f"hooks={'[' * 200}{']' * 200}", DEEP),
        (f"seed={'int(' * 200}1{')' * 200}", DEEP),
        (f"hooks{'.a' * 200}=1", DEEP),
    ],
    ids=["aliases", "mappings", "lists", "calls", "key"],
)
@pytest.mark.parametrize("flags", [[], ["-m"]])
def test_an_argument_is_checked_likewise(argument, message, flags, capsys):
    assert main([*flags, BASE, argument]) == 2
    assert message in capsys.readouterr().err


def test_aliases_and_interpolations_of_an_ordinary_size_work():
    size = ["model:", "  encoder: &size {units: 7, layers: '${seed}'}", "  decoder: {<<: *size, dropout: 0.5}"]
    write("conf/experiment/mine.yaml", ["defaults: [seq2seq_w2v]", "seed: 3", *size])
    decoder = resolve(["+experiment=mine", f"name='{'(' * 50}'"]).raw_config.model["decoder"].create()
    assert (decoder.units, decoder.layers, decoder.dropout) == (7, 3, 0.5)


def test_the_deepest_file_that_is_allowed_can_be_composed():
    write("conf/experiment/mine.yaml", [f"{' ' * level}a:" for level in range(MAX_DEPTH)])
    with pytest.raises(UserError, match="a is not a setting"):
        resolve(["+experiment=mine"])


@pytest.mark.parametrize(
    "swept",
    [
        ["seed=range(100000)"],
        ["seed=range(1000000000000)"],
        ["seed=shuffle(range(1000000000000))"],
        ["optimizer.lr=range(0.1,1,1e-12)"],
        ["seed=range(1000)", "train.batch_size=range(1,1000)", "model.encoder.units=range(1,1000)"],
    ],
)
def test_a_huge_grid_is_refused_before_it_is_listed(swept, capsys):
    assert main(["-m", BASE, *swept]) == 2
    assert "over 10,000 jobs" in capsys.readouterr().err
    assert not Path("outputs").exists()


def test_a_search_may_have_a_space_of_any_size():
    first, last = expand([f"{key}=range(1000)" for key in "abcd"], ends=True)
    assert (first, last) == ([f"{key}=0" for key in "abcd"], [f"{key}=999" for key in "abcd"])
