from dataclasses import replace

import numpy as np
import pytest

from expframe import UserError
from expframe.config.data import DataConfig, FieldConfig, VocabConfig
from expframe.data.batches import BatchEncoder
from expframe.data.corpus import Corpus
from expframe.sources.resources import fit_fields
from tests.support import write_lines

FIELDS = {"source": FieldConfig(), "target": FieldConfig(answer=True)}
FILES = {"source": "a", "target": "b"}


def corpus(sources, targets, **settings):
    write_lines("a", sources)
    write_lines("b", targets)
    return Corpus.read(DataConfig(**{"fields": FIELDS, "train": FILES, **settings}))


def test_files_of_unequal_length_give_both_counts():
    with pytest.raises(UserError, match=r"a has 3 lines and .*b has 5 lines"):
        corpus("xyz", "vwxyz")


def test_empty_and_overlong_pairs_are_dropped_aloud_but_never_from_the_dev_set(capsys):
    read = corpus(["a", "", "a a a", "b"], ["x", "y", "z", "w"], max_length=2, dev=FILES)
    assert (len(read.train), len(read.dev)) == (2, 4)
    assert "Dropped 2 of 4 training examples: 1 empty, 1 longer" in capsys.readouterr().out


def test_a_split_off_dev_set_follows_its_own_seed_and_stays_out_of_the_vocabulary():
    words = [f"w{number}" for number in range(50)]
    first, other = corpus(words, words), corpus(words, words, split_seed=1)
    assert first.dev.rows.tolist() == [2, 10, 11, 28, 41]
    assert first.dev.rows.tolist() != other.dev.rows.tolist()
    assert set(words) - set(fit_fields(first, None)["source"].vocabulary.tokens) == {
        f"w{row}" for row in first.dev.rows
    }


def test_a_vocabulary_is_ordered_by_count_and_cut_by_its_settings():
    fields = {"source": FieldConfig(vocab=VocabConfig(min_count=2, max_size=2)), "target": FieldConfig()}
    read = corpus(["c c b b a a a d"], ["x"], fields=fields, dev=FILES)
    assert fit_fields(read, None)["source"].vocabulary.tokens == ["<pad>", "<unk>", "<s>", "</s>", "a", "b"]


def test_fields_can_share_a_vocabulary():
    read = corpus(
        ["a"], ["b b"], fields=FIELDS | {"target": FieldConfig(vocab=VocabConfig(same_as="source"))}, dev=FILES
    )
    fields = fit_fields(read, None)
    assert fields["target"].vocabulary is fields["source"].vocabulary
    assert fields["source"].vocabulary.tokens[4:] == ["b", "a"]


def test_a_batch_is_padded_and_text_cannot_spell_a_special_token():
    plain = {name: replace(field, tokenizer="whitespace") for name, field in FIELDS.items()}
    read = corpus(["a </s> a", "b"], ["x", "y"], fields=plain, dev=FILES)
    batch = BatchEncoder(read.train, fit_fields(read, None)).batch(np.array([1, 0]))
    assert (batch["source"].values.tolist(), batch["source"].lengths.tolist()) == ([[5, 0, 0], [4, 1, 4]], [1, 3])


def test_the_digest_sees_content_and_not_blank_lines():
    digest = corpus(["a b", "c"], ["x", "y"], dev=FILES).train.digest()
    assert digest == corpus(["a  b", "", "c"], ["x", "", "y"], dev=FILES).train.digest()
    assert digest != corpus(["a", "b c"], ["x", "y"], dev=FILES).train.digest()
