"""Records what the tiny models give in transformers, peft and sentence-transformers, for the offline tests.

.venv-oracle/bin/python tests/huggingface/oracle/record_tiny_models.py

It reads inputs.json in tests/fixtures/huggingface/expected, and writes FAMILY.npz and poolings.npz beside it.
"""

import json
import shutil
from tempfile import TemporaryDirectory

import numpy as np
import peft
import torch
from make_tiny_models import FAMILIES, FIXTURES
from reference import load, outputs, states, tokenize

EXPECTED = FIXTURES / "expected"


def gradients(network, batch):
    """The gradient of sum(cos(i) * state i), where i counts the numbers of the states in order, padding left out."""
    flat = states(network, batch).flatten()
    network.zero_grad()
    flat.backward(torch.arange(len(flat)).cos())
    return {name: tensor.grad.numpy() for name, tensor in network.named_parameters() if tensor.grad is not None}


def adapt(network, batch):
    """Puts random adapters on every matrix of the layers, and returns them with their gradients and their effect."""
    config = peft.LoraConfig(r=2, lora_alpha=3, target_modules="all-linear", exclude_modules=["pooler.dense"])
    adapted = peft.get_peft_model(network, config).eval()
    torch.manual_seed(0)
    adapters = {name: tensor for name, tensor in network.named_parameters() if "lora_" in name}
    arrays = {f"lora/{name}": tensor.data.normal_(0, 0.2).numpy() for name, tensor in adapters.items()}
    arrays |= {f"lora_gradient/{name}": gradient for name, gradient in gradients(network, batch).items()}
    arrays["adapted/first"] = adapted(**batch).last_hidden_state[:, 0].detach().numpy()
    return {name.replace(".default.weight", ""): array for name, array in arrays.items()}


def record_family(family, inputs):
    model = load(FIXTURES / family)
    network, batch = model.transformers_model, tokenize(model, inputs["texts"])
    arrays = outputs(model, inputs)
    arrays |= {f"gradient/{name}": gradient for name, gradient in gradients(network, batch).items()}
    np.savez_compressed(EXPECTED / f"{family}.npz", **arrays, **adapt(network, batch))


def pooled(modules, texts):
    with TemporaryDirectory() as folder:
        for part in (FIXTURES / "bert", modules):
            shutil.copytree(part, folder, dirs_exist_ok=True)
        return load(folder).encode(texts)


def main():
    inputs = json.loads((EXPECTED / "inputs.json").read_bytes())
    for family in FAMILIES:
        record_family(family, inputs)
    folders = sorted((FIXTURES / "poolings").iterdir())
    vectors = {f"{folder.name}/pooled": pooled(folder, inputs["texts"]) for folder in folders}
    np.savez_compressed(EXPECTED / "poolings.npz", **vectors)


if __name__ == "__main__":
    main()
