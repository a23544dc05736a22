"""A corpus and commands for the tiny models, and a hub that serves them."""

import json
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError

from tests.support import TINY_MODELS, sentences, write_lines

CLASSIFY = ("+experiment=classify_hf", "data.train.path=data.tsv", "train.batch_size=8", "logging.samples=0")


def write_corpus():
    rows = (f"{text}\t{text[::-1]}\t{'early' if text < 'e' else 'late'}" for text in dict.fromkeys(sentences(70, 0)))
    write_lines("data.tsv", ["text\tother\tlabel", *rows])


def copy_model(family="bert", folder="model", **config):
    """A tiny model in the working folder, with changes to its config."""
    shutil.copytree(TINY_MODELS / family, folder)
    edit_json(Path(folder, "config.json"), **config)
    return Path(folder)


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def can_be_reached(name):
    """A name that the hub itself rejects raises another error, and fails the tests."""
    try:
        hf_hub_download(name, "config.json")
    except LocalEntryNotFoundError:
        return False
    return True
