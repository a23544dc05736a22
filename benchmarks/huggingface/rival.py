"""transformers' side of the benchmark, run by a Python that has it: `python rival.py MODEL`.

Each line of its input is JSON, with a method of `Rival` and its arguments. The result is a line of its output.
"""

import json
import os
import sys
import time

import peft
import torch
import transformers


class Rival:
    """Plain loops with PyTorch's fused attention and fused AdamW, and none of the overhead of transformers' Trainer."""

    def __init__(self, name: str) -> None:
        self._name = name

    def versions(self) -> str:
        libraries = ", ".join(f"{module.__name__} {module.__version__}" for module in (transformers, peft, torch))
        return f"{libraries} on {torch.get_num_threads()} threads"

    def load_classifier(
        self, config: dict, trained: list[str], lora: dict | None, optimizer: dict, clip_norm: float | None
    ) -> int:
        """Returns how many numbers learn: those of the head, the adapters, and the encoder's `trained` tensors."""
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            self._name, attn_implementation="sdpa", **config
        )
        self._model = (peft.get_peft_model(model, peft.LoraConfig(**lora)) if lora else model).train()
        for name, tensor in model.named_parameters():
            name = name.removeprefix("bert.")
            tensor.requires_grad_(name in trained or "lora_" in name or name.startswith(("pooler.", "classifier.")))
        self._trained = [tensor for tensor in model.parameters() if tensor.requires_grad]
        self._optimizer, self._clip_norm = torch.optim.AdamW(self._trained, fused=True, **optimizer), clip_norm
        return sum(tensor.numel() for tensor in self._trained)

    def train(self, batches: list[list]) -> float:
        """The seconds for a step on each batch of padded ids, lengths and labels."""
        tensors = [tuple(map(torch.tensor, batch)) for batch in batches]
        began = time.perf_counter()
        for ids, lengths, labels in tensors:
            mask = torch.arange(ids.shape[1]) < lengths[:, None]
            self._model(input_ids=ids, attention_mask=mask, labels=labels).loss.backward()
            if self._clip_norm:
                torch.nn.utils.clip_grad_norm_(self._trained, self._clip_norm, foreach=True)
            self._optimizer.step()
            self._optimizer.zero_grad()
        return time.perf_counter() - began

    def load_encoder(self) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(self._name)
        self._model = transformers.AutoModel.from_pretrained(
            self._name, attn_implementation="sdpa", add_pooling_layer=False
        )

    @torch.inference_mode()
    def encode(self, texts: list[str], batch_size: int, max_length: int) -> tuple[float, list[list[float]]]:
        """The seconds to tokenise the texts and compute their normalised means in sorted batches; and those vectors."""
        began = time.perf_counter()
        ids = self._tokenizer(texts, truncation=True, max_length=max_length)["input_ids"]
        vectors = torch.empty(len(texts), self._model.config.hidden_size)
        for rows in torch.tensor(list(map(len, ids))).argsort().split(batch_size):
            batch = self._tokenizer.pad({"input_ids": [ids[row] for row in rows.tolist()]}, return_tensors="pt")
            states = self._model(**batch).last_hidden_state
            vectors[rows] = torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))
        return time.perf_counter() - began, vectors.tolist()


def serve(rival_class: type) -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    rival = rival_class(sys.argv[1])
    for line in sys.stdin:
        method, arguments = json.loads(line)
        print(json.dumps(getattr(rival, method)(**arguments)), flush=True)


if __name__ == "__main__":
    serve(Rival)
