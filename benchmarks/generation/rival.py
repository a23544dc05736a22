"""The other libraries' side of the benchmark, run by a Python that has transformers: `python rival.py MODEL`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.huggingface.rival import serve


class Rival:
    """Plain loops with PyTorch's fused attention and fused AdamW, and none of the overhead of transformers' Trainer."""

    def __init__(self, name: str) -> None:
        self._name, self._tokenizer = name, transformers.AutoTokenizer.from_pretrained(name)
        self._scratch = tempfile.TemporaryDirectory()

    def versions(self) -> str:
        libraries = ", ".join(f"{module.__name__} {module.__version__}" for module in (transformers, torch))
        return f"{libraries} on {torch.get_num_threads()} threads"

    def load(self, **config: float) -> int:
        """Returns how many numbers learn."""
        self._model = transformers.AutoModelForSeq2SeqLM.from_pretrained(self._name, **config)
        self._optimizer = torch.optim.AdamW(self._model.parameters(), 1e-4, weight_decay=0, fused=True)
        return self._model.num_parameters()

    def train(self, batches: list[list], clip_norm: float) -> float:
        """The seconds for a step on each batch of padded source ids and lengths, and target ids and lengths."""
        self._model.train()
        began = time.perf_counter()
        for ids, lengths, target, target_lengths in (map(torch.tensor, batch) for batch in batches):
            places, labels = torch.arange(target.shape[1] + 1), torch.nn.functional.pad(target, (0, 1))
            labels[places == target_lengths[:, None]] = self._tokenizer.eos_token_id
            labels[places > target_lengths[:, None]] = -100
            mask = torch.arange(ids.shape[1]) < lengths[:, None]
            self._model(input_ids=ids, attention_mask=mask, labels=labels, use_cache=False).loss.backward()
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), clip_norm, foreach=True)
            self._optimizer.step()
            self._optimizer.zero_grad()
        return time.perf_counter() - began

    @torch.inference_mode()
    def generate(self, texts: list[str], batch_size: int, beam_size: int) -> tuple[float, list[str]]:
        """The seconds from texts to translations, in batches sorted by length; and the translations."""
        self._model.eval()
        began, found = time.perf_counter(), {}
        ids = self._tokenizer(texts)["input_ids"]
        for rows in torch.tensor(list(map(len, ids))).argsort().split(batch_size):
            batch = self._tokenizer.pad({"input_ids": [ids[row] for row in rows.tolist()]}, return_tensors="pt")
            limit = 2 * batch["input_ids"].shape[1] + 10
            written = self._model.generate(**batch, num_beams=beam_size, max_new_tokens=limit, early_stopping=True)
            found.update(
                zip(rows.tolist(), self._tokenizer.batch_decode(written, skip_special_tokens=True), strict=True)
            )
        return time.perf_counter() - began, [found[row] for row in range(len(texts))]

    def load_ctranslate2(self) -> str:
        """Installs it in a temporary folder, and converts the model. Returns its version."""
        folder = self._scratch.name
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder, "ctranslate2"]
        subprocess.run(install, check=True, stdout=sys.stderr)
        sys.path.append(folder)
        import ctranslate2

        path = ctranslate2.converters.TransformersConverter(self._name).convert(f"{folder}/model")
        self._translator = ctranslate2.Translator(path, compute_type="float32", intra_threads=torch.get_num_threads())
        return ctranslate2.__version__

    def translate(self, texts: list[str], batch_size: int, beam_size: int) -> tuple[float, list[str]]:
        """As `generate`, by CTranslate2, which sorts the texts itself."""
        began, tokenizer = time.perf_counter(), self._tokenizer
        tokens = list(map(tokenizer.convert_ids_to_tokens, tokenizer(texts)["input_ids"]))
        results = self._translator.translate_batch(tokens, max_batch_size=batch_size, beam_size=beam_size)
        ids = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        found = tokenizer.batch_decode(ids, skip_special_tokens=True)
        return time.perf_counter() - began, found


if __name__ == "__main__":
    serve(Rival)
