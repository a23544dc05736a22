import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import expframe
from expframe.core.errors import UserError
from expframe.vectors import load
from expframe.vectors.formats.huggingface import token_words

TABLE = np.arange(15, dtype=np.float32).reshape(5, 3) / 4 - 1
TOKENS = ["[PAD]", "oak", "##s", "é"]
NAME = "bert.embeddings.word_embeddings.weight"
COMMIT = "c0" * 20


@pytest.fixture
def folder():
    """A model whose table has a row of padding."""
    folder = Path("tiny")
    folder.mkdir()
    tensors = {"bert.embeddings.position_embeddings.weight": -TABLE, NAME: TABLE}
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "vocab.txt").write_text("\n".join(TOKENS) + "\n", "utf-8")
    return folder


@pytest.fixture
def hub(monkeypatch, folder):
    """Serves the folder as org/tiny, and lists what was fetched."""
    client, fetched = pytest.importorskip("huggingface_hub"), []
    snapshot = Path("snapshots", COMMIT)
    snapshot.mkdir(parents=True)

    def download(name, file, revision):
        if name != "org/tiny":
            raise OSError("404 Client Error.\nRepository Not Found")
        if not (folder / file).exists():
            raise client.errors.EntryNotFoundError(file)
        fetched.append((file, revision))
        return shutil.copy(folder / file, snapshot)

    monkeypatch.setattr(client, "hf_hub_download", download)
    return fetched


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("location", ["tiny", "tiny/model.safetensors"])
def test_a_model_gives_its_token_table(folder, location, dtype):
    save_file({"a.bias": TABLE[0], NAME: TABLE.astype(dtype)}, folder / "model.safetensors")
    vectors = load(location)
    assert (vectors.words, vectors.matrix.tolist()) == (TOKENS, TABLE[:4].tolist())
    assert load(location, ["é", "oak"]).matrix.tolist() == TABLE[[1, 3]].tolist()


def test_only_the_shard_with_the_table_is_fetched(folder, hub):
    (folder / "model.safetensors").rename(folder / "2.safetensors")
    shards = {"lm_head.weight": "1.safetensors", NAME: "2.safetensors"}
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert load("hf:org/tiny@v1").matrix.tolist() == load("tiny").matrix.tolist() == TABLE[:4].tolist()
    assert hub == [("model.safetensors.index.json", "v1"), ("2.safetensors", COMMIT), ("vocab.txt", COMMIT)]


def test_a_bare_name_is_a_model_unless_it_could_be_a_path(hub):
    assert load("org/tiny").words == TOKENS
    with pytest.raises(UserError, match=r"org/tny is no file or folder here.*404"):
        load("org/tny")
    Path("org").mkdir()
    with pytest.raises(UserError, match="org/tiny does not exist"):
        load("org/tiny")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(UserError, match=r"expframe\[hub\]"):
        load("hf:org/tiny")


def test_an_unclear_table_can_be_chosen(folder):
    save_file({"encoder.embed_tokens.weight": TABLE, "decoder.embed_tokens.weight": -TABLE}, "tiny/model.safetensors")
    with pytest.raises(UserError, match=r"as in tiny#member=..coder\.embed_tokens\.weight"):
        load("tiny")
    assert load("tiny#member=decoder.embed_tokens.weight").matrix.tolist() == (-TABLE[:4]).tolist()


@pytest.mark.parametrize(
    ("tokenizer", "tokens", "words"),
    [
        (
            {"pre_tokenizer": {"type": "ByteLevel"}},
            ["the", "Ġthe", "ĠcafÃ©", ".", "Ġ", "Ċ", "Ã", "ing"],
            ["##the", "the", "café", ".", "<0x20>", "<0x0A>", "<0xC3>", "ing"],
        ),
        ({"decoder": {"type": "Metaspace", "replacement": "▁"}}, ["▁", "a", "▁a", "木"], ["▁", "##a", "a", "木"]),
        ({"model": {"end_of_word_suffix": "</w>"}}, ["oak", "oak</w>"], ["##oak", "oak"]),
        ({"added_tokens": [{"id": 2, "content": "<x>"}, {"id": 99, "content": "<y>"}]}, ["a"], ["a", "<row1>", "<x>"]),
    ],
    ids=["byte-level", "sentencepiece", "end mark", "added"],
)
@pytest.mark.parametrize("scored", [False, True])
def test_marked_tokens_become_whole_words(tokenizer, tokens, words, scored):
    vocab = [[token, -1.0] for token in tokens] if scored else {token: row for row, token in enumerate(tokens)}
    assert token_words("tiny", tokenizer | {"model": tokenizer.get("model", {}) | {"vocab": vocab}}, 10) == words


@pytest.mark.parametrize(
    ("name", "change", "complaint"),
    [
        ("model.safetensors", None, "a pickle, which is never loaded"),
        ("model.safetensors", lambda content: content[:-1], "cut short"),
        ("model.safetensors", lambda content: content[:40], "damaged"),
        ("model.safetensors", lambda content: b"version https://git-lfs", "git lfs pull"),
        ("model.safetensors", lambda content: content.replace(b"F32", b"I32"), "quantized"),
        ("vocab.txt", None, "neither tokenizer.json nor vocab.txt"),
        ("vocab.txt", lambda content: content * 2, "8 tokens, and the table 5 rows"),
    ],
)
def test_an_incomplete_model_is_explained(folder, name, change, complaint):
    content = (folder / name).read_bytes()
    (folder / name).unlink()
    if change:
        (folder / name).write_bytes(change(content))
    with pytest.raises(UserError, match=complaint):
        load(folder)


@pytest.mark.usefixtures("real_data")
def test_a_published_model_is_read_by_name(tmp_path):
    pytest.importorskip("huggingface_hub")
    # In a process of its own, because the client reads HF_HOME when it is imported.
    script = (
        "import sys, expframe.vectors as v\n"
        "v.load('hf:sentence-transformers/all-MiniLM-L6-v2', ['king', 'the', 'Zzyzx']).save(sys.argv[1])"
    )
    environment = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_CACHE": str(tmp_path / "hf" / "hub")}
    command, root = [sys.executable, "-B", "-c", script, tmp_path / "out"], Path(expframe.__file__).parents[1]
    job = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if "cannot be fetched from Hugging Face" in job.stderr:
        pytest.skip(f"the hub does not answer: {job.stderr.splitlines()[-1]}")
    assert job.returncode == 0, job.stderr
    table = load_file(next(tmp_path.rglob("snapshots/*/model.safetensors")))["embeddings.word_embeddings.weight"]
    vectors = load("out")
    assert (vectors.words, vectors.matrix.tobytes()) == (["the", "king"], table[[1996, 2332]].tobytes())
