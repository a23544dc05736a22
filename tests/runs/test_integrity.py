"""A run whose files were damaged or edited is refused with the cause, and never answers differently."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import expframe
from expframe import UserError
from expframe.cli import main
from expframe.config.tree import put
from expframe.runs import RunFolder, resolve
from expframe.runs.inspection import describe

PREDICT = ["mode=predict", "run_dir=run", "input=in.txt", "decode.scores=true"]
DAMAGE = {
    "emptied": lambda content: b"",
    "cut": lambda content: content[: len(content) // 2],
    "bad bytes": lambda content: b"\xff" + content[1:],
    "a list": lambda content: b"[1]\n",
}


def predictions(capsys):
    capsys.readouterr()
    assert main(PREDICT) == 0
    return capsys.readouterr().out


def refusal(capsys, arguments=PREDICT):
    assert main(arguments) == 2
    return capsys.readouterr().err


def edit_config(**settings):
    config = yaml.safe_load(Path("run/config.yaml").read_text())
    for key, value in settings.items():
        put(config, key, value)
    Path("run/config.yaml").write_text(yaml.safe_dump(config))


def reverse_lines(path):
    Path(path).write_text("".join(reversed(Path(path).read_text().splitlines(keepends=True))))


@pytest.mark.parametrize(
    "arguments",
    [
        PREDICT,
        ["mode=evaluate", "run_dir=run"],
        ["mode=export", "run_dir=run", "output=model"],
        ["run_dir=run"],
        ["fork_from=run"],
        ["+experiment=own", "data.fields.stars={from_run: run}"],
        ["+experiment=own", "model.classifier.init.checkpoint=run"],
    ],
)
def test_nothing_takes_a_reordered_vocabulary(new_run, capsys, arguments):
    reverse_lines("run/vocab/stars.txt")
    assert "run/vocab/stars.txt is damaged or edited" in refusal(capsys, arguments)


@pytest.mark.parametrize("run", ["new_run", "old_run"])
def test_crlf_in_a_vocabulary_is_named_and_converting_it_back_mends_the_run(request, capsys, run):
    path = request.getfixturevalue(run) / "vocab/stars.txt"
    expected = predictions(capsys)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert "stars.txt has gained Windows line ends (CRLF)" in refusal(capsys)
    path.write_bytes(path.read_bytes().replace(b"\r\n", b"\n"))
    assert predictions(capsys) == expected


def test_an_old_run_shows_moved_special_tokens_and_gains_checksums_when_it_is_continued(old_run, capsys):
    reverse_lines("run/vocab/text.txt")
    assert "text.txt is damaged or reordered" in refusal(capsys)
    reverse_lines("run/vocab/text.txt")
    expframe.train(["run_dir=run", "data.train.path=reviews.txt", "logging.samples=0"])
    Path("run/components/bag/gain.txt").write_text("5\n")
    assert "gain.txt is damaged or edited" in refusal(capsys)


def test_edited_settings_are_named_with_the_values_to_put_back(new_run, capsys):
    expected = predictions(capsys)
    edit_config(**{"data.fields.text.tokenizer": "whitespace", "model.bag.width": 99})
    for arguments in (PREDICT, ["+experiment=own", "run_dir=run"]):
        advice = refusal(capsys, arguments).partition("Put these back: ")[2].rstrip(".\n")
        assert advice.startswith('data.fields.text.tokenizer: "punctuation", model.bag.width: ')
    edit_config(**yaml.safe_load(f"{{{advice}}}"))
    assert predictions(capsys) == expected


def test_harmless_edits_and_a_class_that_has_moved_are_allowed(new_run, capsys):
    expected = predictions(capsys)
    Path("reviews.txt").rename("moved.txt")
    shutil.copy("own_classes.py", "moved_classes.py")
    Path("run/components/bag/notes").touch()
    edit_config(**{"train.steps": 3, "data.train.path": "moved.txt", "model.bag._target_": "moved_classes.CentredBag"})
    assert predictions(capsys) == expected
    assert expframe.train(["run_dir=run"]).step == 3


def test_a_restart_takes_an_edited_config(new_run):
    edit_config(**{"data.fields.text.tokenizer": "whitespace"})
    expframe.train(["run_dir=run", "restart=true", "train.steps=0"])
    assert "owl!" in Path("run/vocab/text.txt").read_text().split()


@pytest.mark.parametrize("run", ["new_run", "old_run"])
@pytest.mark.parametrize("file", ["run.json", "config.yaml", "vocab/text.txt"])
def test_a_damaged_or_missing_file_is_named(request, capsys, run, file):
    path = request.getfixturevalue(run) / file
    content = path.read_bytes()
    for damage in DAMAGE.values():
        path.write_bytes(damage(content))
        assert file in refusal(capsys)
    path.unlink()
    assert file in refusal(capsys)


def spoilt(tree):
    """Copies of some JSON, each with one value left out or of another type."""
    if isinstance(tree, dict):
        for key, value in tree.items():
            yield {other: item for other, item in tree.items() if other != key}
            yield from (tree | {key: wrong} for wrong in spoilt(value))
    elif isinstance(tree, list) and tree:
        yield from ([wrong, *tree[1:]] for wrong in spoilt(tree[0]))
    yield 7 if isinstance(tree, str) else "text"


def test_no_missing_or_mistyped_value_in_an_old_manifest_gives_a_traceback(old_run):
    data, folder, outcomes = resolve(PREDICT).config.data, RunFolder(old_run), set()
    for manifest in spoilt(json.loads(Path("run/run.json").read_text())):
        Path("run/run.json").write_text(json.dumps(manifest))
        try:
            folder.load_fields(data)
            outcomes.add(describe(folder).partition("\n")[0])
        except UserError as error:
            outcomes.add("/".join(str(error).split()[0].split("/")[:2]))
    # Without a checksum, nothing tells whether a vocabulary or the facts about it have changed.
    assert outcomes == {"run: a run", "run/run.json", "run/vocab"}


def test_edited_facts_of_the_model_are_noticed(new_run, capsys):
    path = Path("run/run.json")
    path.write_text(path.read_text().replace('"unk": "<unk>"', '"unk": "owl"'))
    assert "`fields` and `variables` do not match their checksum" in refusal(capsys)


def test_a_damaged_history_is_named_and_does_not_stop_training(new_run, capsys):
    Path("run/metrics.jsonl").write_bytes(b"\xff\n")
    with pytest.raises(UserError, match=r"metrics\.jsonl is damaged"):
        _ = expframe.load("run").history
    assert expframe.train(["run_dir=run", "train.steps=3"]).step == 3
    assert "metrics.jsonl has lost" in capsys.readouterr().err


def test_a_damaged_checkpoint_is_refused_with_another_to_name(new_run, capsys):
    Path("run/checkpoints/step-2.data-00000-of-00001").write_bytes(b"")
    message = refusal(capsys)
    assert "step-2 is damaged" in message
    assert main([*PREDICT, message.split()[-1].rstrip(".")]) == 0
    assert "step 0, from before any training" in capsys.readouterr().err
