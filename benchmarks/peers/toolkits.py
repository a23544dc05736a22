"""How each toolkit trains the reference model and translates with it.

The model has embeddings of 256 for the words seen twice or more, a bidirectional LSTM encoder of 2 x 128, an LSTM
decoder of 256 with multiplicative attention and input feeding, a full softmax and dropout 0.3. Adam takes 64 sentences
per step, at a learning rate high enough for one epoch to give translations of a natural length.
"""

import shutil
import sys
from collections import Counter
from pathlib import Path
from statistics import median

import yaml
from sacrebleu import BLEU

from benchmarks.peers.process import ProcessLog, venv_python, watch

TRAIN, DEV, TEST = "train.lc.norm.tok", "val.lc.norm.tok", "test_2016_flickr.lc.norm.tok"
LEARNING_RATE = 0.003
BEAM = 5
BATCH_SIZE = 64
MAX_LENGTH = 50
_DECODINGS = 3


class Toolkit:
    """Runs one toolkit's commands, in a folder of its own with a copy of the corpus."""

    name: str
    speed_pattern: str
    """Matches its report of target tokens per second. All toolkits count the end token, and no padding."""

    def __init__(self, data: Path, scratch: Path) -> None:
        self.folder = scratch.resolve() / self.name
        self.folder.mkdir(parents=True, exist_ok=True)
        for name in (f"{split}.{language}" for split in (TRAIN, DEV, TEST) for language in ("en", "de")):
            shutil.copyfile(data / name, self.folder / name)

    def train(self, steps: int, report_every: int, until: str | None = None) -> ProcessLog:
        shutil.rmtree(self.folder / "run", ignore_errors=True)
        return watch(self._train_command(steps, report_every), self.folder, until=until)

    def seconds_to_the_first_step(self) -> float:
        return self.train(2, 1, until=self.speed_pattern).seconds

    def decoding(self) -> dict[str, float]:
        """Speed and BLEU of the last trained model on test2016. The time for one sentence is subtracted as start-up."""
        one, output = self.folder / "one.en", self.folder / "output.de"
        one.write_text("a man .\n")
        sources = [one, self.folder / f"{TEST}.en"] * _DECODINGS
        times = [self.translate(source, output).seconds for source in sources]
        seconds = median(times[1::2]) - median(times[::2])
        outputs, references = (file.read_text("utf-8").splitlines() for file in (output, self.folder / f"{TEST}.de"))
        return {
            "Beam 5, sentences per second": len(outputs) / seconds,
            "Words in a translation": sum(len(line.split()) for line in outputs) / len(outputs),
            "test2016 BLEU": BLEU(tokenize="none", force=True).corpus_score(outputs, [references]).score,
        }

    def _train_command(self, steps: int, report_every: int) -> list[object]:
        raise NotImplementedError

    def translate(self, source: Path, output: Path) -> ProcessLog:
        raise NotImplementedError

    def _write_config(self, config: dict[str, object]) -> None:
        (self.folder / "config.yaml").write_text(yaml.safe_dump(config))


class Expframe(Toolkit):
    name, speed_pattern = "expframe", r"tokens per second: ([\d.]+)"
    _program = (sys.executable, "-m", "expframe", "run_dir=run")

    def _train_command(self, steps: int, report_every: int) -> list[object]:
        shutil.copy(Path(__file__).with_name("speedometer.py"), self.folder)
        settings = ["data.root=.", "data.test=null", "logging.samples=0", f"train.steps={steps}"]
        settings.append(f"train.eval_every={steps + 1}")
        hook = f"hooks.speed={{_target_: speedometer.Speedometer, every: {report_every}}}"
        return [*self._program, "+experiment=multi30k_reference", f"optimizer.lr={LEARNING_RATE}", *settings, hook]

    def translate(self, source: Path, output: Path) -> ProcessLog:
        search = [f"decode.beam_size={BEAM}", f"decode.batch_size={BATCH_SIZE}", f"decode.max_length={MAX_LENGTH}"]
        return watch([*self._program, "mode=predict", f"input={source}", f"output={output}", *search], self.folder)


class OpenNMT(Toolkit):
    name, speed_pattern = "OpenNMT-tf", r"tokens/s = \d+ \(\d+ source, (\d+) target\)"

    def __init__(self, data: Path, scratch: Path) -> None:
        super().__init__(data, scratch)
        python = venv_python(self.folder / "venv", ["OpenNMT-tf[tensorflow]==2.32.0"])
        model = Path(__file__).with_name("opennmt_model.py")
        self._program = [python.with_name("onmt-main"), "--model", model, "--config", "config.yaml"]
        for language in ("en", "de"):
            counts = Counter((self.folder / f"{TRAIN}.{language}").read_text("utf-8").split())
            words = ["<blank>", "<s>", "</s>", *(word for word, count in counts.most_common() if count > 1)]
            (self.folder / f"vocab.{language}").write_text("\n".join(words) + "\n", "utf-8")

    def seconds_to_the_first_step(self) -> float:
        # OpenNMT-tf prints its parameter count after the first step, and no speed until the second.
        return self.train(2, 1, until="Number of model parameters").seconds

    def _optimization(self, steps: int) -> dict[str, object]:
        return {"optimizer": "Adam", "learning_rate": LEARNING_RATE}

    def _train_command(self, steps: int, report_every: int) -> list[object]:
        search = {"beam_width": BEAM, "length_penalty": 1.0, "maximum_decoding_length": MAX_LENGTH}
        data = {"train_features_file": f"{TRAIN}.en", "train_labels_file": f"{TRAIN}.de"}
        batches = {"batch_size": BATCH_SIZE, "batch_type": "examples", "length_bucket_width": 1}
        self._write_config(
            {
                "model_dir": "run",
                "data": data | {"source_vocabulary": "vocab.en", "target_vocabulary": "vocab.de"},
                "params": self._optimization(steps) | search,
                "train": batches | {"max_step": steps, "save_summary_steps": report_every, "sample_buffer_size": -1},
                "infer": batches | {"length_bucket_width": 5},
            }
        )
        return [*self._program, "train"]

    def translate(self, source: Path, output: Path) -> ProcessLog:
        return watch([*self._program, "infer", "--features_file", source, "--predictions_file", output], self.folder)


class Joey(Toolkit):
    name, speed_pattern = "JoeyNMT", r"Tokens per Sec: +(\d+)"
    _NEEDS = "sacrebleu subword-nmt sentencepiece matplotlib pyyaml tensorboard packaging tqdm pandas plotly"

    def __init__(self, data: Path, scratch: Path) -> None:
        super().__init__(data, scratch)
        # JoeyNMT's pinned dependencies conflict on current Python versions.
        installs = ["torch==2.13.0"], ["--no-deps", "joeynmt==2.3.0"], [*self._NEEDS.split(), "importlib_metadata"]
        self._program = [venv_python(self.folder / "venv", *installs), "-m", "joeynmt"]

    def _train_command(self, steps: int, report_every: int) -> list[object]:
        words = {"level": "word", "voc_min_freq": 2, "max_length": 100}
        lstm = {"type": "recurrent", "rnn_type": "lstm", "embeddings": {"embedding_dim": 256}, "dropout": 0.3}
        attention = {"attention": "luong", "input_feeding": True, "init_hidden": "last", "hidden_dropout": 0.3}
        batches = {"batch_size": BATCH_SIZE, "batch_type": "sentence"}
        # JoeyNMT saves a checkpoint only after an evaluation, so the last step is evaluated.
        schedule = {"updates": steps, "epochs": steps, "validation_freq": steps, "logging_freq": report_every}
        data = {"train": TRAIN, "dev": DEV, "dataset_type": "plain"}
        self._write_config(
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
                | schedule
                | {
                    "optimizer": "adam",
                    "learning_rate": LEARNING_RATE,
                    "shuffle": True,
                    "early_stopping_metric": "loss",
                }
                | {"scheduling": "exponential", "decrease_factor": 0.99, "print_valid_sents": []},
                "testing": batches
                | {"beam_size": BEAM, "beam_alpha": 1.0, "max_output_length": MAX_LENGTH, "eval_metrics": ["bleu"]},
            }
        )
        return [*self._program, "train", "config.yaml", "--skip-test"]

    def translate(self, source: Path, output: Path) -> ProcessLog:
        # JoeyNMT's --output-path option fails, so standard output is redirected.
        redirected = ["sh", "-c", '"$@" > "$0"', output]
        return watch([*redirected, *self._program, "translate", "config.yaml"], self.folder, stdin=source)
