import json

import pytest

from expframe.core.errors import UserError
from expframe.vectors import load

COMPLAINTS = {
    "cut-row.txt": "line 4 has 2 values, not 3. The file may have been cut",
    "duplicate.txt": "1 repeated word; the first is kept",
    "header-counts-more.vec": "counts 1,000,000 vectors, but the file has 4",
}


@pytest.mark.usefixtures("any_parser")
def test_the_forms_that_users_report_give_what_is_expected(real_data, capsys):
    folder = real_data / "vector-cases"
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        if "error" in expected:
            with pytest.raises(UserError, match=COMPLAINTS.get(name, expected["error"])):
                load(folder / name)
            continue
        vectors, warnings = load(folder / name), capsys.readouterr().err
        assert (vectors.words, vectors.matrix.tolist()) == (expected["words"], expected["matrix"]), name
        assert COMPLAINTS[name] in warnings if "warns" in expected else not warnings, name


@pytest.mark.parametrize("columnar", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("allennlp/fake_embeddings.5d.txt", {"no_header": True}),
        ("allennlp/fake_embeddings.5d.txt.gz", {"no_header": True}),
        ("allennlp/glove.6B.100d.sample.txt.gz", {"no_header": True}),
        ("allennlp/glove.6B.300d.sample.txt.gz", {"no_header": True}),
        ("gensim/EN.1-10.cbow1_wind5_hs0_neg10_size300_smpl1e-05.txt", {}),
        ("gensim/crime-and-punishment.vec", {}),
        ("gensim/euclidean_vectors.bin", {"binary": True}),
        ("gensim/high_precision.kv.bin", {"binary": True}),
        ("gensim/high_precision.kv.txt", {}),
        ("gensim/lee_fasttext.vec", {}),
        ("gensim/pang_lee_polarity_fasttext.vec", {"unicode_errors": "backslashreplace"}),
        ("gensim/test_glove.txt", {"no_header": True}),
        ("torchtext/wiki.en.vec", {"limit": 99}),
    ],
)
def test_published_files_give_the_bits_that_gensim_gives(real_data, tune, name, options, columnar):
    path = real_data / "vectors" / name
    oracle = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(str(path), **options)
    tune(columnar=columnar)
    vectors = load(path)
    assert vectors.words == oracle.index_to_key
    assert vectors.matrix.tobytes() == oracle.vectors.tobytes()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("failed-download/wiki.de.vec", "server's error message"),
        ("gensim/lee_fasttext.bin", "a fastText model"),
        ("gensim/lee_fasttext_new.bin", "a fastText model"),
    ],
)
def test_published_files_of_other_kinds_are_called_what_they_are(real_data, name, complaint):
    with pytest.raises(UserError, match=complaint):
        load(real_data / "vectors" / name)
