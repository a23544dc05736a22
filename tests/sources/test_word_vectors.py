import json
from pathlib import Path

import numpy as np
import pytest

from expframe import UserError
from tests.support import WORDS, changed, checkpoint, rows, vocabulary, write_lines, write_vectors


def coverage(run):
    return json.loads((run.path / "run.json").read_text())["sources"]["source_embedding"][0]["coverage"]


def test_a_restart_keeps_the_fine_tuned_rows_though_the_vectors_are_gone(project, capsys):
    run = project.embed()
    np.testing.assert_array_equal(rows(run, WORDS, step=0), list(project.vectors.values()))
    tuned = rows(run, WORDS, step=4)
    assert (tuned != rows(run, WORDS, step=0)).all()

    Path("vectors.txt").unlink()
    project.embed("train.steps=5")
    assert "Restored step 4 in" in capsys.readouterr().out
    # One step of Adam moves a value by about the learning rate at most, and four had moved some much further.
    assert 0 < np.abs(rows(run, WORDS, step=5) - tuned).max() < 0.0025
    assert np.abs(tuned - list(project.vectors.values())).max() > 0.005


def test_a_table_of_ones_that_gains_one_a_step_reads_1_and_3_and_then_3_and_5(project):
    for steps in (2, 4):
        project.count(f"train.steps={steps}", "hooks.watch={_target_: plugins.TableWatcher}")
    readings = [np.unique(json.loads(line)).tolist() for line in Path("readings.jsonl").read_text().splitlines()]
    assert readings == [[1], [3], [3], [5]]


def test_a_frozen_table_stays_bit_identical_under_weight_decay_and_has_no_optimizer_state(project):
    run = project.embed("model.source_embedding.freeze=true", "optimizer.weight_decay=0.1")
    first, last = checkpoint(run, 0), checkpoint(run, 4)
    assert first.keys() - changed(first, last) == {"source_embedding/table"}
    assert [name for name in last if name.startswith("source_embedding")] == ["source_embedding/table"]


def test_missing_words_are_drawn_like_the_found_ones_and_reported(project, capsys):
    known, unknown = [f"k{i}" for i in range(300)], [f"u{i}" for i in range(300)]
    write_lines("train.src", [*known, *unknown] * 2 + ["u7 u7"])
    write_lines("train.tgt", ["x"] * 1201)
    found = np.random.default_rng(0).normal([5, -2], [0.1, 3], (300, 2))
    write_vectors("vectors.txt", dict(zip(known, found, strict=True)))
    run = project.embed("train.steps=0")
    drawn = rows(run, unknown)
    np.testing.assert_allclose((drawn.mean(0) - found.mean(0)) / found.std(0), 0, atol=0.2)
    np.testing.assert_allclose(drawn.std(0), found.std(0), rtol=0.15)
    assert (coverage(run)["found"], coverage(run)["words"], coverage(run)["missed"][0]) == (300, 600, "u7")
    printed = capsys.readouterr().out
    assert "300 words found (50.0%; 49.9% of tokens)" in printed
    assert "commonest missed: u7 " in printed


def test_another_case_is_a_fallback_and_never_beats_the_exact_word(project):
    write_lines("train.src", ["Ant bee mcfox café, Cat"] * 80)
    write_vectors(
        "vectors.txt", {"cat": [1], "Cat": [2], "ant": [3], "BEE": [4], "McFox": [5], "cafe\u0301": [6], ",": [7]}
    )
    run = project.embed("train.steps=0")
    assert rows(run, ["Cat", "Ant", "bee", "mcfox", "café", "￭,"]).ravel().tolist() == [2, 3, 4, 5, 6, 7]
    assert coverage(run)["case_folded"] == 3


def test_no_coverage_at_all_is_an_error(project):
    write_vectors("vectors.txt", {"</s>": [1, 2], "zebra": [3, 4]})
    with pytest.raises(UserError, match="has none of the 8 words of field source"):
        project.embed()
    assert not Path("outputs").exists()


def test_a_file_that_spells_its_words_otherwise_shows_some_of_them(project, capsys):
    prefixed = {f"/c/en/{word}": vector for word, vector in project.vectors.items()}
    write_vectors("vectors.txt", prefixed)
    with pytest.raises(UserError, match=r"Its own words include: (/c/en/\w+\s){5}.*prefix.*init\.encoding"):
        project.embed()
    write_vectors("vectors.txt", prefixed | {"ant": project.vectors["ant"]})
    project.embed("train.steps=0")
    assert "the file has words such as: /c/en/" in capsys.readouterr().out


@pytest.mark.parametrize(("count", "taken"), [(2, ["yak"]), ("all", ["yak", "zebu"])])
def test_the_vocabulary_takes_in_the_files_words(project, count, taken):
    extra = {"yak": [1.0] * 6, "zebu": [2.0] * 6}
    write_vectors("vectors.txt", {"ant": project.vectors["ant"]} | extra | project.vectors)
    run = project.embed(f"data.fields.source.vocab.from_vectors={count}")
    assert vocabulary(run, "source")[4 + len(WORDS) :] == taken
    assert rows(run, taken).tolist() == [extra[word] for word in taken]
    np.testing.assert_array_equal(rows(run, WORDS, step=0), list(project.vectors.values()))
