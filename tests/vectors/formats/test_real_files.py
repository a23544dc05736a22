import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from expframe.core.errors import UserError
from expframe.vectors import load

COMPLAINTS = {
    "cut-row.txt": "line 4 has 2 values, not 3. The file may have been cut",
    "duplicate.txt": "1 repeated word; the first is kept",
    "header-counts-more.vec": "counts 1,000,000 vectors, but the file has 4",
}
# Each has a test of its own.
BEYOND_GENSIM = ("pang_lee_polarity_fasttext.bin", "wiki.de.vec")


@pytest.mark.usefixtures("any_parser")
def test_the_variants_that_users_report_give_what_is_expected(real_data, capsys):
    folder = real_data / "vector-cases"
    for name, expected in json.loads((folder / "expected.json").read_bytes()).items():
        if "error" in expected:
            with pytest.raises(UserError, match=COMPLAINTS.get(name, expected["error"])):
                load(folder / name)
            continue
        vectors, warnings = load(folder / name), capsys.readouterr().err
        assert (vectors.words, vectors.matrix.tolist()) == (expected["words"], expected["matrix"]), name
        assert COMPLAINTS[name] in warnings if "warns" in expected else not warnings, name


def unpacked(path):
    """Each file of vectors at a path, as our location and as a file that gensim can open."""
    if not path.name.endswith((".zip", ".tar.gz")):
        return [(str(path), path)]
    folder = Path(path.name)
    shutil.unpack_archive(path, folder)
    members = [member for member in sorted(folder.rglob("*")) if member.is_file()]
    if len(members) == 1:
        return [(str(path), members[0])]
    with pytest.raises(UserError, match=f"holds {len(members)} files"):
        load(path)
    return [(f"{path}#member={member.relative_to(folder).as_posix()}", member) for member in members]


def read_by_gensim(path):
    models = pytest.importorskip("gensim.models")
    if path.suffix == ".bin" and ("fasttext" in path.name or path.with_suffix(".vec").exists()):
        return models.fasttext.load_facebook_vectors(str(path))
    return models.KeyedVectors.load_word2vec_format(
        str(path),
        binary=path.suffix == ".bin",
        no_header=any(part in path.name for part in ("glove", "fake_embeddings")),
        unicode_errors="backslashreplace",
        # Its header counts those of the whole file.
        limit=99 if path.name == "wiki.en.vec" else None,
    )


@pytest.mark.parametrize("columnar", [False, True])
def test_every_published_file_gives_the_bits_that_gensim_gives(real_data, tune, columnar):
    tune(columnar=columnar)
    paths = [path for path in sorted((real_data / "vectors").rglob("*")) if path.is_file()]
    assert len(paths) > len(BEYOND_GENSIM)
    for location, plain in (pair for path in paths if path.name not in BEYOND_GENSIM for pair in unpacked(path)):
        vectors, oracle = load(location), read_by_gensim(plain)
        assert vectors.words == oracle.index_to_key, location
        assert vectors.matrix.tobytes() == oracle.vectors.tobytes(), location
        if getattr(oracle, "bucket", 0):
            unseen = ["landlords'", "naïveté", "хозяюшка"]
            assert load(location, unseen).matrix.tobytes() == oracle[unseen].tobytes(), location


def test_a_fasttext_classifier_gives_the_vectors_that_fasttext_printed(real_data):
    model, printed = (load(real_data / f"vectors/gensim/pang_lee_polarity_fasttext.{end}") for end in ("bin", "vec"))
    assert model.words == printed.words
    np.testing.assert_allclose(model.matrix, printed.matrix, rtol=1e-4)


def test_a_saved_error_page_is_called_what_it_is(real_data):
    with pytest.raises(UserError, match="server's error message"):
        load(real_data / "vectors/failed-download/wiki.de.vec")
