"""Trained tables as word vectors."""

import numpy as np
import pytest
from gensim.models import KeyedVectors

from expframe import UserError
from expframe.cli import main
from tests.support import WORDS, at, rows


@pytest.mark.parametrize("file", ["tuned.vec", "tuned.bin"])
def test_gensim_reads_the_fine_tuned_table(trained, file):
    assert main(["mode=export", at(trained), "component=source_embedding", f"output={file}"]) == 0
    read = KeyedVectors.load_word2vec_format(file, binary=file.endswith(".bin"))
    assert sorted(read.index_to_key) == WORDS
    np.testing.assert_array_equal(read[WORDS], rows(trained, WORDS))


def test_a_loaded_run_offers_its_tables(trained):
    vectors = trained.vectors("source_embedding")
    np.testing.assert_array_equal(vectors.matrix, rows(trained, vectors.words))
    with pytest.raises(UserError, match="Did you mean source_embedding"):
        trained.vectors("src_embedding")
