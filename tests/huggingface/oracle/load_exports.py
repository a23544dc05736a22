"""Loads exported folders with the code that export printed, and writes what they give as JSON.

python load_exports.py CASES OUTPUT

CASES is a JSON file that maps each folder to its inputs. An input is a text, or a list of two.
"""

import json
import re
import sys
from pathlib import Path

import torch
import transformers
from peft import AutoPeftModelForFeatureExtraction, PeftModel, get_peft_model_state_dict
from safetensors import safe_open
from sentence_transformers import SentenceTransformer


def read_json(folder, name):
    return json.loads(Path(folder, name).read_bytes())


def run_usage(folder):
    """The variables that the printed code defines."""
    variables = {"folder": folder}
    exec("\n".join(read_json(folder, "expframe.json")["usage"]), variables)
    return variables


def unmatched_weights(folder):
    """Those that the folder lacks, or has to spare. A model for sentences has no use for the class's pooler."""
    (name,) = read_json(folder, "config.json")["architectures"]
    _, found = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    keys = [*found["missing_keys"], *found["unexpected_keys"], *found["mismatched_keys"]]
    return [key for key in keys if not key.startswith("pooler.")]


def unmatched_adapter_weights(folder, model):
    with safe_open(Path(folder, "adapter_model.safetensors"), "pt") as file:
        return sorted(get_peft_model_state_dict(model, save_embedding_layers=False).keys() ^ set(file.keys()))


def classify(pipeline, inputs):
    """The score of each label, for each input."""
    inputs = [text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]} for text in inputs]
    return [{row["label"]: row["score"] for row in rows} for rows in pipeline(inputs, top_k=None, batch_size=4)]


def tag(model, tokenizer, texts):
    """For each text, the tag of each word's first subword and the sum of those tags' log-probabilities."""
    found = []
    for text in texts:
        encoding = tokenizer(text, return_tensors="pt")
        starts = [encoding.char_to_token(word.start()) for word in re.finditer(r"\S+", text)]
        scores, ids = model.eval()(**encoding).logits[0, starts].log_softmax(-1).max(-1)
        found.append([[model.config.id2label[row] for row in ids.tolist()], scores.sum().item()])
    return found


@torch.no_grad()
def results(folder, inputs):
    variables, is_adapter = run_usage(folder), Path(folder, "adapter_config.json").exists()
    if Path(folder, "modules.json").exists():
        vectors = SentenceTransformer(folder, device="cpu").encode(inputs).tolist()
        if is_adapter:
            model = AutoPeftModelForFeatureExtraction.from_pretrained(folder)
        return {
            "vectors": vectors,
            "unmatched": unmatched_adapter_weights(folder, model) if is_adapter else unmatched_weights(folder),
        }
    if read_json(folder, "config.json")["architectures"][0].endswith("TokenClassification"):
        if is_adapter:
            model, tokenizer = variables["model"], variables["tokenizer"]
            return {"tags": tag(model, tokenizer, inputs), "unmatched": unmatched_adapter_weights(folder, model)}
        pipeline = variables["tag"]
        return {"tags": tag(pipeline.model, pipeline.tokenizer, inputs), "unmatched": unmatched_weights(folder)}
    if not is_adapter:
        return {"scores": [classify(variables["classify"], inputs)], "unmatched": unmatched_weights(folder)}
    adapter, config = read_json(folder, "adapter_config.json"), transformers.AutoConfig.from_pretrained(folder)
    base = transformers.AutoModelForSequenceClassification.from_pretrained(
        adapter["base_model_name_or_path"], revision=adapter["revision"], config=config, ignore_mismatched_sizes=True
    )
    models = [variables["model"], PeftModel.from_pretrained(base, folder)]
    settings = {"tokenizer": variables["tokenizer"], "truncation": True}
    pipelines = [transformers.pipeline("text-classification", model.eval(), **settings) for model in models]
    return {
        "scores": [classify(pipeline, inputs) for pipeline in pipelines],
        "unmatched": [key for model in models for key in unmatched_adapter_weights(folder, model)],
    }


def main(cases, output):
    found = {folder: results(folder, inputs) for folder, inputs in json.loads(Path(cases).read_bytes()).items()}
    Path(output).write_text(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
