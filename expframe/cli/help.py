"""The text of --help."""

from collections.abc import Sequence

from expframe.config.compose import files_of
from expframe.config.files import EXPERIMENT
from expframe.config.overrides import is_sweep, parse

_HELP = """\
expframe trains models that start from something pretrained, and never loses what they learn.

usage: python -m expframe [-m] [--cfg job] [--config-dir DIR] key=value ...

modes:
  train      train, or continue where the same command stopped (the default)
  plan       say what training would do, and write nothing
  evaluate   score a run
  predict    answer standard input, or input=FILE
  export     write a SavedModel, or with component=NAME a table as word vectors
  inspect    describe a vector file, a TensorFlow model or a run
  report     compare the runs in a folder: in the terminal, or as .csv or .html

experiments:
{experiments}

options:
  -m, --multirun     run each combination of the listed values; again, it continues
  --cfg job          show every setting, and run nothing
  --config-dir DIR   your YAML files, if they are not in ./conf

examples:
  python -m expframe +experiment=seq2seq_w2v
  python -m expframe +experiment=seq2seq_w2v data.train.source=train.en data.train.target=train.de \\
      model.source_embedding.init.vectors=glove.txt.gz
  python -m expframe run_dir=RUN train.steps=4000
  python -m expframe fork_from=RUN optimizer.lr=1e-4
  python -m expframe -m +experiment=seq2seq_w2v vectors=none,frozen,fine_tuned seed=1,2,3
  python -m expframe mode=predict run_dir=RUN input=test.en output=hyp.de
  python -m expframe mode=export run_dir=RUN output=saved_model
  python -m expframe mode=report input=outputs/seq2seq_w2v output=report.html"""


def help_text(arguments: Sequence[str]) -> str:
    files = files_of(parse([argument for argument in arguments if not is_sweep(argument)]))
    names = files.options(EXPERIMENT)
    width = max(map(len, names))
    lines = (f"  {name:{width}}   {files.summary(EXPERIMENT, name)}".rstrip() for name in names)
    return _HELP.format(experiments="\n".join(lines))
