"""What transformers and sentence-transformers give for some texts. Writes OUTPUT/0.npz, 1.npz, ..., one a model.

python reference.py INPUTS OUTPUT MODEL...

INPUTS is a JSON file with `texts` and `pairs`. Arrays have a row for each token, one text after another.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from sentence_transformers import SentenceTransformer


def load(name):
    """A model without modules of its own gets a mean. Its `transformers_model` is what AutoModel loads."""
    return SentenceTransformer(str(name), device="cpu").eval()


def tokenize(model, *columns):
    """A padded batch of single texts or of pairs, cut at the model's limit."""
    cut = {"truncation": True, "max_length": model.max_seq_length}
    return model.tokenizer(*map(list, columns), padding=True, return_tensors="pt", **cut)


def states(network, batch):
    return network(**batch).last_hidden_state[batch["attention_mask"].bool()]


@torch.no_grad()
def outputs(model, inputs):
    arrays = {"texts/pooled": model.encode(inputs["texts"])}
    for kind, columns in {"texts": [inputs["texts"]], "pairs": zip(*inputs["pairs"], strict=True)}.items():
        batch = tokenize(model, *columns)
        mask = batch["attention_mask"].bool()
        arrays[f"{kind}/lengths"] = mask.sum(1).numpy()
        arrays[f"{kind}/ids"] = batch["input_ids"][mask].numpy()
        arrays[f"{kind}/output"] = states(model.transformers_model, batch).numpy()
    return arrays


def main(inputs, output, *names):
    inputs = json.loads(Path(inputs).read_bytes())
    for place, name in enumerate(names):
        np.savez(Path(output, f"{place}.npz"), **outputs(load(name), inputs))


if __name__ == "__main__":
    main(*sys.argv[1:])
