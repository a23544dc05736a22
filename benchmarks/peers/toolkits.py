"""How each toolkit trains the reference model and translates with it.

The model has embeddings of 256 for the words seen twice or more, a bidirectional LSTM encoder of 2 x 128, an LSTM
decoder of 256 with multiplicative attention and input feeding, a full softmax and dropout 0.3. Adam takes 64 sentences
a step, at a rate high enough for one epoch to give translations of a natural length.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from statistics import median

import yaml
from sacrebleu import BLEU

from benchmarks.peers.process import Watched, environment, watch

TRAIN, DEV, TEST = "train.lc.norm.tok", "val.lc.norm.tok", "test_2016_flickr.lc.norm.tok"
RATE = 0.003
BEAM = 5
SENTENCES = 64
LONGEST = 50
_DECODINGS = 3


class Toolkit:
    name: str
    speed: str
    """Matches its report of target tokens a second, which each counts with the end token and without padding."""

    def __init__(self, data: Path, scratch: Path) -> None:
        self.folder = scratch.resolve() / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in (f"{split}.{language}" for split in (TRAIN, DEV, TEST) for language in ("en", "de")):
            shutil.copyfile(data / name, self.folder / name)

    def train(self, steps: int, report_every: int, until: str | None = None) -> Watched:
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        return watch(self._training(steps, report_every), self.folder, until=until)

    def seconds_to_the_first_step(self) -> float:
        return self.train(2, 1, until=self.speed).seconds

    def decoding(self) -> dict[str, float]:
        """Of test2016, with the model that was trained last. The time of one sentence is taken for start-up."""
        one, output = self.folder / "one.en", self.folder / "output.de"
        one.write_text("a man .\n")
        sources = [one, self.folder / f"{TEST}.en"] * _DECODINGS
        times = [self.translate(source, output).seconds for source in sources]
        seconds = median(times[1::2]) - median(times[::2])
        outputs, references = (it.read_text("utf-8").splitlines() for it in (output, self.folder / f"{TEST}.de"))
        return {
            "Beam 5, sentences a second": len(outputs) / seconds,
            "Words in a translation": sum(len(line.split()) for line in outputs) / len(outputs),
            "test2016 BLEU": BLEU(tokenize="none", force=True).corpus_score(outputs, [references]).score,
        }

    def _training(self, steps: int, report_every: int) -> list[object]:
        raise NotImplementedError

    def translate(self, source: Path, output: Path) -> Watched:
        raise NotImplementedError

    def _write(self, config: dict[str, object]) -> None:
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))


class Expframe(Toolkit):
    name, speed = "expframe", r"tokens a second: ([\d.]+)"
    _program = (sys.executable, "-m", "expframe", "run_dir=run")

    def _training(self, steps: int, report_every: int) -> list[object]:
        shutil.copy(Path(__file__).with_name("speedometer.py"), self.folder)
        settings = ["data.root=.", "data.test=null", "logging.samples=0", f"train.steps={steps}"]
        settings.append(f"train.eval_every={steps + 1}")
        hook = f"hooks.speed={{_target_: speedometer.Speedometer, every: {report_every}}}"
        return [*self._program, "+experiment=multi30k_reference", f"optimizer.lr={RATE}", *settings, hook]

    def translate(self, source: Path, output: Path) -> Watched:
        settings = [f"input={source}", f"output={output}", f"decode.beam_size={BEAM}", f"decode.batch_size={SENTENCES}"]
        return watch([*self._program, "mode=predict", *settings, f"decode.max_length={LONGEST}"], self.folder)


class OpenNMT(Toolkit):
    name, speed = "OpenNMT-tf", r"tokens/s = \d+ \(\d+ source, (\d+) target\)"

    def __init__(self, data: Path, scratch: Path) -> None:
        super().__init__(data, scratch)
        python = environment(self.folder / "venv", ["OpenNMT-tf[tensorflow]==2.32.0"])
        model = Path(__file__).with_name("opennmt_model.py")
        self._program = [python.with_name("onmt-main"), "--model", model, "--config", "config.yaml"]
        for language in ("en", "de"):
            counts = Counter((self.folder / f"{TRAIN}.{language}").read_text("utf-8").split())
            words = ["<blank>", "<s>", "</s>", *(word for word, count in counts.most_common() if count > 1)]
            (self.folder / f"vocab.{language}").write_text("\n".join(words) + "\n", "utf-8")

    def seconds_to_the_first_step(self) -> float:
        # It counts its parameters after the first step, and reports no speed until the second.
        return self.train(2, 1, until="Number of model parameters").seconds

    def _recipe(self, steps: int) -> dict[str, object]:
        return {"optimizer": "Adam", "learning_rate": RATE}

    def _training(self, steps: int, report_every: int) -> list[object]:
        search = {"beam_width": BEAM, "length_penalty": 1.0, "maximum_decoding_length": LONGEST}
        data = {"train_features_file": f"{TRAIN}.en", "train_labels_file": f"{TRAIN}.de"}
        batches = {"batch_size": SENTENCES, "batch_type": "examples", "length_bucket_width": 1}
        self._write(
            {
                "model_dir": "run",
                "data": data | {"source_vocabulary": "vocab.en", "target_vocabulary": "vocab.de"},
                "params": self._recipe(steps) | search,
                "train": batches | {"max_step": steps, "save_summary_steps": report_every, "sample_buffer_size": -1},
                "infer": batches | {"length_bucket_width": 5},
            }
        )
        return [*self._program, "train"]

    def translate(self, source: Path, output: Path) -> Watched:
        return watch([*self._program, "infer", "--features_file", source, "--predictions_file", output], self.folder)


class Joey(Toolkit):
    name, speed = "JoeyNMT", r"Tokens per Sec: +(\d+)"
    _NEEDS = "sacrebleu subword-nmt sentencepiece matplotlib pyyaml tensorboard packaging tqdm pandas plotly"

    def __init__(self, data: Path, scratch: Path) -> None:
        super().__init__(data, scratch)
        # Its own pins cannot be met together on a current Python.
        installs = ["torch==2.13.0"], ["--no-deps", "joeynmt==2.3.0"], [*self._NEEDS.split(), "importlib_metadata"]
        self._program = [environment(self.folder / "venv", *installs), "-m", "joeynmt"]

    def _training(self, steps: int, report_every: int) -> list[object]:
        words = {"level": "word", "voc_min_freq": 2, "max_length": 100}
        lstm = {"type": "recurrent", "rnn_type": "lstm", "embeddings": {"embedding_dim": 256}, "dropout": 0.3}
        attention = {"attention": "luong", "input_feeding": True, "init_hidden": "last", "hidden_dropout": 0.3}
        batches = {"batch_size": SENTENCES, "batch_type": "sentence"}
        # It saves only after an evaluation.
        cadence = {"updates": steps, "epochs": steps, "validation_freq": steps, "logging_freq": report_every}
        data = {"train": TRAIN, "dev": DEV, "dataset_type": "plain"}
        self._write(
            {
                "name": "reference",
                "joeynmt_version": "2.3.0",
                "model_dir": "run",
                "use_cuda": False,
                "data": data | {"src": words | {"lang": "en"}, "trg": words | {"lang": "de"}},
                "model": {
                    "encoder": lstm | {"hidden_size": 128, "bidirectional": True, "num_layers": 1},
                    "decoder": lstm | attention | {"hidden_size": 256, "num_layers": 1},
                },
                "training": batches
                | cadence
                | {"optimizer": "adam", "learning_rate": RATE, "shuffle": True, "early_stopping_metric": "loss"}
                | {"scheduling": "exponential", "decrease_factor": 0.99, "print_valid_sents": []},
                "testing": batches
                | {"beam_size": BEAM, "beam_alpha": 1.0, "max_output_length": LONGEST, "eval_metrics": ["bleu"]},
            }
        )
        return [*self._program, "train", "config.yaml", "--skip-test"]

    def translate(self, source: Path, output: Path) -> Watched:
        # Its --output-path fails.
        redirected = ["sh", "-c", '"$@" > "$0"', output]
        return watch([*redirected, *self._program, "translate", "config.yaml"], self.folder, stdin=source)
