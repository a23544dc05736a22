import math

import pytest

from expframe.report.ranking import Entry, rank, text_table


def entry(score, status="finished", monitor="dev.bleu", loss=None, **settings):
    metrics = {name: value for name, value in ((monitor, score), ("dev.loss", loss)) if value is not None}
    return Entry("run", status, settings, metrics, monitor, higher_is_better=monitor != "dev.loss")


def order(*entries):
    return [group.entries[0].settings["lr"] for group in rank(entries)]


def test_groups_are_ranked_by_their_mean_and_not_by_their_luckiest_seed():
    steady, lucky = rank(
        [entry(9, lr=1, seed=1), entry(1, lr=1, seed=2), entry(5, lr=2, seed=1), entry(7, lr=2, seed=2)]
    )
    assert (steady.mean("dev.bleu"), lucky.mean("dev.bleu")) == (6, 5)
    assert steady.spread("dev.bleu") == pytest.approx(math.sqrt(2))
    assert steady.entries[0].settings == {"lr": 2, "seed": 2}


def test_a_lower_loss_is_better_and_breaks_ties():
    assert order(entry(2, monitor="dev.loss", lr=1), entry(1, monitor="dev.loss", lr=2)) == [2, 1]
    assert order(entry(1, loss=0.2, lr=1), entry(1, loss=0.1, lr=2), entry(2, loss=9, lr=3)) == [3, 2, 1]


def test_a_mean_counts_each_finished_seed_once():
    (group,) = rank([entry(4, seed=1), entry(4, seed=1), entry(2, seed=2), entry(9, "running", seed=3)])
    assert group.values("dev.bleu") == [4, 2]


def test_runs_without_a_final_score_follow_the_rest():
    unknown, diverged = entry(None, "failed", monitor="", lr=5), entry(math.nan, lr=4)
    running = entry(8, "running", lr=3), entry(9, "running", lr=2)
    assert order(unknown, diverged, *running, entry(1, lr=1)) == [1, 2, 3, 4, 5]


def test_the_table_aligns_wide_letters_and_gives_each_mean_once():
    assert text_table(
        [entry(1, seed=1, v="日本"), entry(3, seed=2, v="日本"), entry(None, "failed", seed=1, v=None)]
    ) == (
        "v     seed  status    dev.bleu  mean dev.bleu\n"
        "日本  2     finished  3         2 ± 1.4\n"
        "日本  1     finished  1\n"
        "null  1     failed"
    )


def test_each_monitored_metric_has_its_own_column_of_means():
    entries = [entry(seed, monitor=monitor, seed=seed) for monitor in ("dev.bleu", "dev.loss") for seed in (1, 3)]
    head, bleu, _, loss, _ = text_table(entries).split("\n")
    assert (bleu.index("2 ±"), loss.index("2 ±")) == (head.index("mean dev.bleu"), head.index("mean dev.loss"))


def test_control_characters_do_not_reach_the_terminal():
    run = entry(1, **{"k\x1b[2J": "é\n\x9b\u202e"})
    run.name = "\x07"
    head, row = text_table([run], with_names=True).split("\n")
    assert (head + row).isprintable()
    assert row.startswith('"é\\n\\u009b\\u202e"')


def fold(number, dev, test, status="finished", **settings):
    metrics = {"dev.f1": dev, "test.f1": test}
    return Entry("run", status, {"data.fold": number, **settings}, metrics, "dev.f1", higher_is_better=True)


def test_folds_are_averaged_and_keep_their_order_and_settings_are_ranked_on_dev():
    runs = [fold(1, 4, 9, lr=1), fold(0, 2, 7, lr=1), fold(0, 5, 1, lr=2), fold(1, 9, 3, "running", lr=2)]
    assert text_table(runs) == (
        "lr  data.fold  status    dev.f1  test.f1\n"
        "2   0          finished  5       1\n"
        "2   1          running   9       3\n"
        "1   0          finished  2       7\n"
        "1   1          finished  4       9\n"
        "\n"
        "Mean ± standard deviation over folds:\n"
        "lr  runs    dev.f1   test.f1\n"
        "2   1 of 2  5        1\n"
        "1   2       3 ± 1.4  8 ± 1.4"
    )


def test_folds_and_seeds_are_averaged_together():
    runs = [fold(number, 1, 2 * number + seed, seed=seed) for seed in (0, 1) for number in (0, 1)]
    (group,) = rank(runs)
    assert group.values(group.test_metric) == [0, 1, 2, 3]
    assert "over folds and seeds:" in text_table(runs)
