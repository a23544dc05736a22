import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig
from expframe.data.corpus import Corpus
from expframe.data.folds import assign_folds
from expframe.data.reading import collect
from expframe.sources.resources import fit_fields
from tests.support import write_lines


def fields(kind="label"):
    return {"text": FieldConfig(), "answer": FieldConfig(kind, answer=True)}


def deal(answers, folds, kind="label", texts=None, **settings):
    data = DataConfig(fields(kind), **settings)
    texts = texts or [f"w{number}" for number in range(len(answers))]
    rows = [{"text": text, "answer": answer} for text, answer in zip(texts, answers, strict=True)]
    return assign_folds(collect(rows, data, list(data.fields), "rows"), data, folds)


def corpora(labels, folds, texts=None, **settings):
    write_lines("texts", texts or [f"w{number}" for number in range(len(labels))])
    write_lines("labels", labels)
    files = {"text": "texts", "answer": "labels"}
    return [Corpus.read(DataConfig(fields(), files, folds=folds, fold=fold, **settings)) for fold in range(folds)]


@given(st.lists(st.sampled_from("abcd"), min_size=6, max_size=60), st.integers(2, 6), st.integers(0, 9))
def test_folds_differ_by_at_most_one_example_in_all_and_in_each_class(labels, folds, seed):
    assigned = deal(labels, folds, split_seed=seed)
    for among in [assigned, *(assigned[np.array(labels) == label] for label in labels)]:
        assert np.ptp(np.bincount(among, minlength=folds)) <= 1


def test_the_folds_follow_the_split_seed_and_never_change():
    first, other = (deal("aaaaaabbb", 3, split_seed=seed).tolist() for seed in (0, 1))
    assert first == [1, 1, 0, 2, 2, 0, 1, 0, 2] != other


def test_every_fold_gets_numbers_from_each_part_of_their_range():
    numbers = np.random.default_rng(0).permutation(40)
    assigned = deal(numbers.tolist(), 4, "number")
    assert all(sorted(numbers[assigned == fold] // 4) == list(range(10)) for fold in range(4))


@pytest.mark.parametrize("kind", ["tags", "labels"])
def test_a_rare_class_among_several_is_spread_over_the_folds(kind):
    answers = [["usual", "rare" if number < 5 else "other"] for number in range(50)]
    assigned = deal(answers, 5, kind, [f"w{number} x" for number in range(50)])
    assert sorted(assigned[:5]) == list(range(5))


def test_texts_as_answers_are_dealt_evenly():
    assert np.bincount(deal(["x y"] * 12, 4, "text")).tolist() == [3] * 4


def test_copies_stay_in_one_fold_and_out_of_its_dev_and_training_sets():
    texts = [f"w{number % 20 if number < 50 else number}" for number in range(80)]
    read = corpora("ab" * 40, 4, texts, keep_copies_together=True)
    for corpus in read:
        parts = [{texts[row] for row in part.rows} for part in (corpus.train, corpus.dev, corpus.test)]
        assert sum(map(len, parts)) == len(set(texts))
    assert [len(corpus.test) for corpus in read] == [20] * 4


def test_each_example_is_tested_once_and_its_run_neither_trains_nor_chooses_nor_fits_words_on_it():
    read = corpora("aab" * 20, 5)
    assert sorted(row for corpus in read for row in corpus.test.rows) == list(range(60))
    for corpus in read:
        assert sorted([*corpus.train.rows, *corpus.dev.rows, *corpus.test.rows]) == list(range(60))
        assert set(fit_fields(corpus, None)["text"].vocabulary.tokens[4:]) == {f"w{row}" for row in corpus.train.rows}


def test_a_long_example_is_scored_in_its_fold_and_max_length_moves_no_fold():
    texts = ["a b c d", *(f"w{number}" for number in range(19))]
    short, whole = corpora("ab" * 10, 2, texts, max_length=3), corpora("ab" * 10, 2, texts)
    assert [corpus.test.rows.tolist() for corpus in short] == [corpus.test.rows.tolist() for corpus in whole]
    assert not any(0 in corpus.train.rows or 0 in corpus.dev.rows for corpus in short)


def test_dev_files_serve_every_fold_and_test_files_are_refused():
    files = {"text": "texts", "answer": "labels"}
    corpus = corpora("ab" * 10, 4, dev=files, test=files)[0]
    assert (len(corpus.train), len(corpus.dev), len(corpus.test)) == (15, 20, 5)
    with pytest.raises(UserError, match=r"data\.test cannot be given with data\.folds.*data\.test=null"):
        corpus.with_test()


def test_too_few_examples_are_refused_by_the_name_of_their_file():
    with pytest.raises(UserError, match=r"data\.folds=5 needs .* data\.train \(texts, labels\) holds 4 examples"):
        corpora("abab", 5)
    with pytest.raises(UserError, match=r"6 examples, which data\.keep_copies_together joins into 2"):
        corpora("ababab", 3, list("xyxyxy"), keep_copies_together=True)
    with pytest.raises(UserError, match="one example beside fold 0"):
        corpora("ab", 2)


def test_a_class_with_fewer_examples_than_folds_gets_a_warning(capsys):
    corpora("a" * 10 + "b" * 3, 3)
    assert not capsys.readouterr().err
    corpora("a" * 10 + "b" * 3, 4)
    assert "fewer examples than data.folds=4, so some folds are scored without them: 'b' (3)" in capsys.readouterr().err
