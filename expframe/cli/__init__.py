"""The command line: parses the arguments, runs what they ask for, and turns the outcome into an exit status."""

import io
import os
import signal
import sys
from collections.abc import Sequence

from expframe.cli import show
from expframe.cli.flags import parse_flags
from expframe.config.cluster import SUPERVISED, Cluster
from expframe.config.compose import config_files, with_choices_resolved
from expframe.config.files import EXPERIMENT
from expframe.config.hydra_settings import HydraSettings
from expframe.config.interpolation import Clock
from expframe.config.overrides import is_sweep, parse
from expframe.core import UserError, discard, explaining_full_disk
from expframe.core.redaction import redact
from expframe.core.tensorflow import freezing_on_import
from expframe.modes import execute
from expframe.runs.job import note_dated_folder, resolve
from expframe.sweep.runner import run_sweep

__all__ = ["main"]

_FAILED = 1
_USER_ERROR = 2
_SIGNALLED = 128

_HELP = """\
expframe trains models that start from something pretrained, and never loses what they learn.

usage: python -m expframe [-m] [--cfg job] [--config-dir DIR] key=value ...

modes:
  train      train, or continue where the same command stopped (the default)
  plan       say what training would do, and write nothing
  evaluate   score a run, and show its mistakes; with predictions=FILE, write every example as .csv or .tsv
  compare    test whether two runs differ on the same examples
  predict    answer standard input, or input=FILE; format=conll for tags; with component=NAME, an output as .npy
  score      write the log-probability of each given answer, for reranking and filtering
  export     write a SavedModel, or format=serving, hf or peft; with component=NAME, a table as word vectors
  serve      answer HTTP requests as TensorFlow Serving does, with a page to try the model
  inspect    describe a corpus, a vector file, a TensorFlow model or a run
  report     rank the runs in a folder: in the terminal, or as .csv or .html
  reproduce  train a run again, and say whether its weights are the same bit for bit
  cache      list the caches with their sizes; clear=KIND or clear=all empties them

experiments:
{experiments}

options:
  -m, --multirun     run each combination of the listed values; again, it continues
  --cfg job          show every setting, and run nothing
  --config-dir DIR   your YAML files, if they are not in ./conf
  --hydra-help       Hydra's other flags, its settings, and the config groups

examples:
  python -m expframe +experiment=classify_hf data.train.path=reviews.csv tuning=lora
  python -m expframe +experiment=seq2seq_w2v
  python -m expframe +experiment=seq2seq_w2v data.train.source=train.en data.train.target=train.de \\
      model.source_embedding.init.vectors=glove.txt.gz
  python -m expframe run_dir=RUN train.steps=4000
  python -m expframe fork_from=RUN optimizer.lr=1e-4
  python -m expframe -m +experiment=seq2seq_w2v vectors=none,frozen,fine_tuned seed=1,2,3
  python -m expframe mode=evaluate run_dir=RUN predictions=errors.csv
  python -m expframe mode=compare "input=[RUN_A,RUN_B]"
  python -m expframe mode=predict run_dir=RUN input=test.en output=hyp.de
  python -m expframe mode=predict run_dir=RUN "ensemble=[RUN_B,RUN_C]" input=test.en
  python -m expframe mode=score run_dir=RUN input=pairs.tsv
  python -m expframe mode=predict run_dir=RUN component=encoder.pooled input=texts.txt output=vectors.npy
  python -m expframe mode=export run_dir=RUN output=saved_model
  python -m expframe mode=export run_dir=RUN format=hf output=my_model
  python -m expframe mode=serve run_dir=RUN port=8501
  python -m expframe mode=report input=outputs/seq2seq_w2v output=report.html"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a failure, 2 for a user's mistake, or 128 plus the number of a signal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Output that Windows redirects is in a small code page.
    try:
        with explaining_full_disk("the output, or the cache,"), freezing_on_import(arguments is None):
            return _run(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        try:
            print(end="", flush=True)
        except OSError:  # It is standard output that cannot be written.
            discard(sys.stdout)
        return error.exit_status
    except KeyboardInterrupt as interrupt:
        return _SIGNALLED + getattr(interrupt, "signal_number", signal.SIGINT)
    except BrokenPipeError:  # The reader closed the pipe, as `head` does.
        discard(sys.stdout)
        return _FAILED
    except OSError as error:
        if error.filename is None:
            raise
        print(redact(f"error: {error.filename}: {error.strerror}."), file=sys.stderr)
        return _USER_ERROR


def _run(arguments: Sequence[str]) -> int:
    flags = parse_flags(arguments)
    if flags.help or not arguments:
        print(_help_text(flags.overrides))
        return 0
    if flags.version:
        print(show.versions())
        return 0
    settings = HydraSettings(flags.overrides, flags.multirun)
    with settings.environment():
        if flags.hydra_help:
            print(show.hydra_help(settings))
        elif flags.info:
            print(show.info_text(settings, flags.info))
        elif flags.cfg:
            text = show.config_text(settings, flags.cfg, flags.package, flags.resolve)
            settings.warn_of_unused(settings.is_sweep)
            print(text, end="")
        elif settings.is_sweep:
            return 0 if run_sweep(settings) else _FAILED
        else:
            _run_job(settings)
    return 0


def _run_job(settings: HydraSettings) -> None:
    job = resolve(settings.arguments, settings.began)
    cluster = Cluster.from_config(job.raw_config.cluster) if job.raw_config.mode == "train" else None
    # Once for a cluster: by the command that starts its processes, or else by its chief.
    if not cluster or (cluster.me == cluster.chief and SUPERVISED not in os.environ):
        settings.warn_of_unused(is_sweep=False)
        note_dated_folder(job)
    execute(job)


def _help_text(arguments: Sequence[str]) -> str:
    overrides = parse([argument for argument in arguments if not is_sweep(argument)])
    files = config_files(with_choices_resolved(overrides, Clock.of(overrides)))
    names = files.options(EXPERIMENT)
    width = max(map(len, names))
    lines = (f"  {name:{width}}   {files.summary(EXPERIMENT, name)}".rstrip() for name in names)
    return _HELP.format(experiments="\n".join(lines))
