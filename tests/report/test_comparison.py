import json

from tests.report.folders import CONFIG, csv_rows, write_run

OTHER_DATA = {"train": "c" * 64, "dev": "d" * 64}


def differed():
    """The columns between `run` and `status`, by run."""
    rows = csv_rows()
    return {run: dict(list(row.items())[1 : list(row).index("status")]) for run, row in rows.items()}


def chain(*kinds):
    feeders = ["data.text", *kinds]
    return {kind: {"_target_": f"mine.{kind}", "inputs": {"x": x}} for kind, x in zip(kinds, feeders, strict=False)}


def test_differences_come_from_the_configs_and_not_from_the_commands():
    write_run("a", overrides={"vectors": "frozen"})
    write_run("b", {"optimizer.lr": 0.01, "seed": 1})
    assert differed() == {"a": {"optimizer.lr": "0.001", "seed": "0"}, "b": {"optimizer.lr": "0.01", "seed": "1"}}


def test_keys_that_change_nothing_learned_are_no_difference():
    write_run("a", {"model.embedding.partitions": 1, "model.encoder.units": 8.0})
    neutral = {"name": "other", "train.steps": 9, "model.embedding.partitions": 4, "logging.every": 1}
    write_run("b", neutral | {"decode.beam_size": 5, "data.train.path": "moved/train.txt"})
    assert differed() == {"a": {}, "b": {}}


def test_a_key_that_a_later_release_added_is_no_difference():
    write_run("old")
    write_run("new", {"train.batch_size": 64, "model.encoder.residual": False, "seed": 1})
    write_run("used", {"model.encoder.residual": True})
    assert {run: row["seeds"] for run, row in csv_rows().items()} == {"old": "2", "new": "2", "used": "1"}


def test_other_examples_under_the_same_name_are_a_difference(capsys):
    write_run("a")
    write_run("b", data=OTHER_DATA)
    assert differed() == {"a": {"examples": "aaaaaaaa/bbbbbbbb"}, "b": {"examples": "cccccccc/dddddddd"}}
    assert "do not all have the same dev examples" in capsys.readouterr().err


def test_test_scores_that_were_taken_in_other_ways_draw_a_warning(capsys):
    for beam in (1, 5):
        write_run(f"beam{beam}", {"decode.beam_size": beam}, metrics={"test": {"bleu": beam}})
    csv_rows()
    assert capsys.readouterr().err == "warning: The test scores were not all taken with the same decode.beam_size.\n"


def test_a_setting_that_is_sometimes_a_mapping_takes_one_column():
    write_run("a", {"model.encoder.freeze": True})
    write_run("b", {"model.encoder.freeze": {"until_step": 5, "only": None}})
    assert [json.loads(row.pop("model.encoder.freeze")) for row in differed().values()] == [True, {"until_step": 5}]


def test_names_with_dots_are_compared_too():
    for run in "ab":
        write_run(run, {"model.encoder.rename": {"cell.*": run}})
    assert differed() == {run: {"model.encoder.rename.cell.*": run} for run in "ab"}


def test_another_class_takes_one_column_and_settings_are_compared_within_a_class():
    write_run("a")
    write_run("b", {"model.encoder.units": 16})
    write_run("c", {"model.encoder": {"_target_": "mine.CNN", "inputs": {"x": "embedding"}, "filters": 3, "width": 2}})
    assert differed() == {
        "a": {"model.encoder": "RNN", "model.encoder.units": "8"},
        "b": {"model.encoder": "RNN", "model.encoder.units": "16"},
        "c": {"model.encoder": "mine.CNN", "model.encoder.units": ""},
    }


def test_whole_models_are_told_apart_by_their_own_classes():
    write_run("a", {"model": chain("E", "A", "B", "C", "D")})
    write_run("b", {"model": chain("E", "X", "Y", "Z")})
    write_run("c", {"model": chain("E")})
    labels = {"a": "mine.A + mine.B + mine.C + mine.D", "b": "mine.X + mine.Y + mine.Z", "c": "base"}
    assert differed() == {run: {"model": label} for run, label in labels.items()}


def test_whole_experiments_are_told_apart_by_name_and_keep_what_varies_within_them():
    other = {"name": "other", "model": chain("A", "B", "C"), "train.batch_size": 8, "data.train.path": "other.txt"}
    write_run("a")
    write_run("b", {"optimizer.lr": 0.1})
    write_run("c", other, data=OTHER_DATA)
    assert differed() == {
        "a": {"name": CONFIG["name"], "optimizer.lr": "0.001"},
        "b": {"name": CONFIG["name"], "optimizer.lr": "0.1"},
        "c": {"name": "other", "optimizer.lr": "0.001"},
    }


def test_a_search_over_many_keys_shows_them_all():
    for run in (1, 2):
        write_run(str(run), {f"model.head.k{key}": run for key in range(10)})
    assert differed()["2"] == {f"model.head.k{key}": "2" for key in range(10)}


def write_fold(number, corpus="f", lr=0.001):
    digests = {"train": f"a{number}" * 32, "dev": f"b{number}" * 32, "all_folds": corpus * 64}
    settings = {"data.folds": 3, "data.fold": number, "optimizer.lr": lr}
    write_run(f"{lr}-{number}", settings, accuracy=number / 4, data=digests)


def test_folds_are_one_group_without_a_warning_about_their_different_examples(capsys):
    for number in range(3):
        write_fold(number)
    assert [(row["data.fold"], row["mean"]) for row in csv_rows().values()] == [(fold, "0.25") for fold in "012"]
    assert not capsys.readouterr().err


def test_folds_of_another_corpus_are_kept_apart_and_missing_ones_are_named(capsys):
    for number, corpus in enumerate("ffe"):
        write_fold(number, corpus)
    assert [row["examples"] for row in csv_rows().values()] == ["e" * 8, "f" * 8, "f" * 8]
    warnings = capsys.readouterr().err
    assert "0.001-0 and the runs like it have finished 2 of 3 folds" in warnings
    assert "do not all have the same dev examples" in warnings
