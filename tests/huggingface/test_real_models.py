"""Holds a published model of each family to transformers, which runs once, in an environment of its own.

The models take 3 GB. Set HF_HOME or HF_HUB_CACHE to keep them from one run to the next.
"""

import json
import subprocess
from pathlib import Path

import pytest

from tests.huggingface.comparison import assert_same_encoding, encode, recorded
from tests.huggingface.support import can_be_reached

pytestmark = pytest.mark.slow

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
ROBERTA = "FacebookAI/roberta-base"
MODELS = [
    MINILM,
    "distilbert/distilbert-base-uncased",
    ROBERTA,
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "answerdotai/ModernBERT-base",
]
# Longer than ModernBERT's window, MPNet's farthest bucket, and the 128 tokens at which some tokenizer files cut.
# It is ordinary prose, because on one sentence repeated with other numbers ModernBERT magnifies float32's rounding at a
# few tokens: there transformers itself is 9e-3 from its own result in float64.
STORY = (
    "The ferry left the harbour shortly after dawn, carrying a dozen passengers and three crates of hens. By noon the "
    "wind had turned, and the captain decided to shelter behind a low island where nobody had lived since 1953. A "
    "teacher from the mainland passed the time by sketching the ruined chapel, while two brothers argued about the "
    "price of diesel. When the rain finally stopped, they found that the engine would not start. It took the mechanic "
    "four hours, a borrowed hairpin and most of his patience to mend the fuel pump. They reached the northern pier "
    "long after dark, cold and hungry, and were surprised to see half of the village waiting there with lanterns, "
    "blankets and a large pot of fish soup."
)
INPUTS = {
    "texts": [
        "Où est le café ? Über naïve Señor Ångström, and a combining e\u0301.",
        "東京は日本の首都です。 我喜欢猫。 한국어",
        STORY,
        "I love it 😀👍🏽 ❤️ !!",
        "",
        "  Two  spaces,\u00a0a hard one, and ＷＩＤＥ ﬁ letters ",
    ],
    "pairs": [["Where do bees live?", "Bees live in hives, and ants in nests."], ["Café 猫", "😀"]],
}


@pytest.fixture(scope="module")
def recordings(oracle, hub_cache, tmp_path_factory):
    """The file with transformers' results, for each model that can be reached."""
    folder = tmp_path_factory.mktemp("recordings")
    if names := list(filter(can_be_reached, MODELS)):
        (folder / "inputs.json").write_text(json.dumps(INPUTS))
        script = Path(__file__).parent / "oracle" / "reference.py"
        subprocess.run([oracle, script, folder / "inputs.json", folder, *names], check=True)
    return {name: folder / f"{place}.npz" for place, name in enumerate(names)}


@pytest.mark.parametrize(
    ("name", "kind"), [*((name, "texts") for name in MODELS), (MINILM, "pairs"), (ROBERTA, "pairs")]
)
def test_a_published_model_has_the_ids_and_vectors_of_transformers(recordings, name, kind):
    if name not in recordings:
        pytest.skip(f"the hub cannot be reached for {name}")
    assert_same_encoding(encode(f"hf:{name}", INPUTS[kind]), recorded(recordings[name], kind))
