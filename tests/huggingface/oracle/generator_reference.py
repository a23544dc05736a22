"""What transformers gives for some pairs of texts. Writes OUTPUT/0.npz, 1.npz, ..., one a model.

python generator_reference.py INPUTS OUTPUT MODEL...

INPUTS is a JSON file with `pairs` of a source and a target, and the `max_length` of an answer. A language model
continues each source, and is scored on each target. A MODEL may be a PEFT adapter.
"""

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
import transformers


def load(name):
    base, adapter = name, Path(name, "adapter_config.json")
    if adapter.is_file():
        base = json.loads(adapter.read_bytes())["base_model_name_or_path"]
    task = "Seq2SeqLM" if transformers.AutoConfig.from_pretrained(base).is_encoder_decoder else "CausalLM"
    if adapter.is_file():
        import peft

        model = getattr(peft, f"AutoPeftModelFor{task}").from_pretrained(name)
    else:
        model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name)
    return model.eval(), transformers.AutoTokenizer.from_pretrained(name)


def forced(model, tokenizer, source, target):
    """The ids of a target with its end token, and the logits that the model gives for each of them."""
    settings = model.generation_config
    labels = [*tokenizer(text_target=target, add_special_tokens=False).input_ids, settings.eos_token_id]
    if not model.config.is_encoder_decoder:
        return labels, model(input_ids=torch.tensor([[settings.bos_token_id, *labels[:-1]]])).logits[0]
    start = [token for token in (settings.decoder_start_token_id, settings.forced_bos_token_id) if token is not None]
    read = torch.tensor([start + labels[:-1]])
    return labels, model(**tokenizer(source, return_tensors="pt"), decoder_input_ids=read).logits[0, -len(labels) :]


def greedy(model, tokenizer, source, max_length):
    ids, settings = tokenizer(source).input_ids, model.generation_config
    ids = ids if model.config.is_encoder_decoder else [settings.bos_token_id, *ids]
    # transformers counts the tokens that it forces.
    count = max_length + sum(
        token is not None for token in (settings.forced_bos_token_id, settings.forced_eos_token_id)
    )
    written = model.generate(input_ids=torch.tensor([ids]), num_beams=1, do_sample=False, max_new_tokens=count)[0]
    answer = written[0 if model.config.is_encoder_decoder else len(ids) :]
    return tokenizer.decode(answer, skip_special_tokens=True, clean_up_tokenization_spaces=False)


@torch.no_grad()
def outputs(model, tokenizer, inputs):
    labels, logits = zip(*(forced(model, tokenizer, *pair) for pair in inputs["pairs"]), strict=True)
    return {
        "forced/source": np.concatenate([tokenizer(source).input_ids for source, _ in inputs["pairs"]]),
        "forced/labels": np.concatenate(labels),
        "forced/logits": torch.cat(logits).numpy(),
        "greedy/texts": [greedy(model, tokenizer, source, inputs["max_length"]) for source, _ in inputs["pairs"]],
    }


def gradients(model, tokenizer, inputs):
    """Of the summed cross-entropy of all the targets."""
    for pair in inputs["pairs"]:
        labels, logits = forced(model, tokenizer, *pair)
        torch.nn.functional.cross_entropy(logits, torch.tensor(labels), reduction="sum").backward()
    named = model.named_parameters()
    return {f"gradient/{name}": tensor.grad.numpy() for name, tensor in named if tensor.grad is not None}


def printed_by_usage(folder):
    """What the code prints that an export shows. Any other model has none."""
    if not (record := Path(folder, "expframe.json")).is_file():
        return {}
    with redirect_stdout(io.StringIO()) as printed:
        exec("\n".join(json.loads(record.read_bytes())["usage"]), {"folder": folder})
    return {"usage": printed.getvalue()}


def main(inputs, output, *names):
    inputs = json.loads(Path(inputs).read_bytes())
    for place, name in enumerate(names):
        np.savez(Path(output, f"{place}.npz"), **outputs(*load(name), inputs), **printed_by_usage(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
