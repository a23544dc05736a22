"""Fills a component from a run, or from any TensorFlow checkpoint."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from expframe.config.model import ComponentConfig, RunPart
from expframe.core import UserError, format_shape, listing, naming_key
from expframe.data.corpus import Corpus
from expframe.data.fields import TokenField
from expframe.data.vocabulary import Vocabulary
from expframe.files.text import read_word_list
from expframe.runs import RunFolder
from expframe.sources.adapters import has_adapter, read_merged
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment, WeightSource
from expframe.sources.checkpoint_reader import CheckpointReader
from expframe.sources.rows import MISSING, align_rows, gather_rows

_OPTIMIZER_STATE = re.compile(r".*/(Adam(_1)?|Momentum|RMSProp(_1)?|Adagrad|adam_[mv]|adagrad_squares|updates)")
# What TensorFlow 2's object-based checkpoints put after every name.
_OBJECT_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


class WarmStart(WeightSource):
    """The variables of a checkpoint, found by name. Where both sides know their words, rows are matched by word.

    A matrix that LoRA has adapted is taken merged with its adapter.
    """

    setting = "checkpoint"

    def __init__(self, name: str, component: ComponentConfig, corpus: Corpus, seed: int, folder: Path) -> None:
        super().__init__(name, component, corpus, seed, folder)
        part = RunPart.of(component.from_run) if component.from_run else None
        self.key = f"model.{name}.from_run" if part else self.key
        self._location = part.path if part else str(self.init.checkpoint)
        with naming_key(self.key):
            self._checkpoint, self._run = _open(self._location)
        self._names = {stored.removesuffix(_OBJECT_SUFFIX): stored for stored in self._checkpoint.shapes}
        scope = (part.name or name) if part else self.init.scope
        if scope is None:
            scope = name if self._names_in(f"{name}/") else ""
        self._scope = f"{scope.rstrip('/')}/".lstrip("/")
        if not self._names_in(self._scope) and not part:
            scopes = listing(dict.fromkeys(stored.partition("/")[0] for stored in self._names_in("") if "/" in stored))
            raise UserError(f"{self.key}: nothing in {self._location} lies in scope {scope}. It has: {scopes}.")

    @classmethod
    def recognise(cls, component: ComponentConfig) -> bool:
        return super().recognise(component) or bool(component.from_run)

    def earlier_fields(self) -> list[tuple[RunPart, TokenField]]:
        if not (run := self._run):
            return []
        variables = run.manifest().variables
        names = dict.fromkeys(facts["rows"] for name, facts in variables.items() if name.startswith(self._scope))
        return [(RunPart(str(run), name), run.load_token_field(name)) for name in names if name]

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return self._checkpoint.shapes.get(self._names.get(self._name_in_checkpoint(local_name), ""))

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        ours = [variable.local_name for variable in variables]
        for pattern in (*self.init.rename, self.init.allow_missing):
            if isinstance(pattern, str) and not any(re.fullmatch(pattern, name) for name in ours):
                raise UserError(
                    f"{self.key}: the rule {pattern} does not match the full name of any variable: {listing(ours)}."
                )
        weights, missing, new_rows, notes = {}, {}, {}, list[str]()
        taken = {self._name_in_checkpoint(name) for name in ours}
        # A class with a LoRA of its own takes the adapters as the variables that they are.
        others = self._checkpoint.shapes.keys() - taken
        adapted = {name for name in taken if has_adapter(name, others)}
        if adapted:
            notes.append(f"with its LoRA adapters merged into {len(adapted):,} of them")
        for spec in variables:
            if (theirs := self._name_in_checkpoint(spec.local_name)) in self._names:
                read = partial(read_merged, self._checkpoint.read) if theirs in adapted else self._checkpoint.read
                weights[spec.name], new = self._weights(spec, self._names[theirs], read)
                if len(new):
                    new_rows[spec.name], matched = new, spec.shape[0] - len(new)
                    notes.append(f"{spec.local_name}: {matched:,} rows matched by word, {len(new):,} are new")
            elif not self._may_be_missing(spec.local_name):
                missing[spec.name] = self._explain_missing(spec, theirs)
        if variables and not weights:
            raise UserError(self._explain_missing(variables[0], self._name_in_checkpoint(ours[0])))
        step = Path(self._checkpoint.prefix).name
        summary = f"from {self._location}{f' ({step})' if self._run else ''}: {len(weights)} of {len(ours)} variables"
        record = {"kind": "checkpoint", "path": self._checkpoint.prefix, "checksum": self._checkpoint.checksum()}
        return WeightAssignment(weights, record | {"summary": "\n".join([summary, *notes])}, missing, new_rows)

    def _names_in(self, scope: str) -> list[str]:
        return [name for name in self._names if name.startswith(scope) and not _OPTIMIZER_STATE.fullmatch(name)]

    def _name_in_checkpoint(self, local_name: str) -> str:
        for pattern, replacement in self.init.rename.items():
            if match := re.fullmatch(pattern, local_name):
                try:
                    return self._scope + match.expand(replacement)
                except (re.error, IndexError) as error:
                    raise UserError(f"{self.key}: rename {pattern} to {replacement}: {error}.") from error
        return self._scope + local_name

    def _may_be_missing(self, local_name: str) -> bool:
        allowed = self.init.allow_missing
        return allowed if isinstance(allowed, bool) else bool(re.fullmatch(allowed, local_name))

    def _explain_missing(self, spec: VariableSpec, theirs: str) -> str:
        shapes = {name: self._checkpoint.shapes[self._names[name]] for name in self._names_in(self._scope)}
        # Those of the right shape are the likeliest, so they come first.
        names = sorted(shapes, key=lambda name: tuple(shapes[name]) != spec.shape)
        return (
            f"{self.key}: {spec.name} ({format_shape(spec.shape)}) has no source, "
            f"as {self._location} has no {theirs}. "
            f"It has: {listing(f'{name} ({format_shape(shapes[name])})' for name in names)}. "
            "Set init.scope or init.rename, or let it begin anew with init.allow_missing."
        )

    def _weights(
        self, spec: VariableSpec, theirs: str, read: Callable[[str], np.ndarray]
    ) -> tuple[Callable[[], Blocks], np.ndarray]:
        """What gives a variable's weights, and which of its rows the checkpoint lacks."""
        shape, source = self._checkpoint.shapes[theirs], f"{theirs} in {self._location}"
        if spec.vocabulary is None and not spec.is_table:
            if tuple(shape) != spec.shape:
                raise spec.shape_error(self.key, source, shape)
            return lambda: iter([read(theirs)]), np.empty(0, np.int64)
        rows = align_rows(spec, shape, self._row_words(theirs, spec), self.key, source)
        return lambda: gather_rows(spec, read(theirs).__getitem__, rows, self.seed), np.flatnonzero(rows == MISSING)

    def _row_words(self, theirs: str, spec: VariableSpec) -> Sequence[str] | None:
        # Beside vectors, a word list is theirs, as a run knows its own words.
        if self.init.word_list and not (self._run and self.init.vectors):
            return read_word_list(self.init.word_list, self.init.encoding)
        if not self._run or not (field := self._run.manifest().variables.get(theirs, {}).get("rows")):
            return None
        vocabulary = self._run.load_vocabulary(field)
        tokens = list(vocabulary.tokens)
        # Special tokens are matched by role, whatever each side calls them.
        for role, token in spec.vocabulary.specials.items() if spec.vocabulary else ():
            if role in vocabulary.specials and token not in tokens:
                tokens[vocabulary.special(role)] = token
        return tokens


def _open(location: str) -> tuple[CheckpointReader, RunFolder | None]:
    """The checkpoint, and the run that it belongs to if it is one of ours."""
    if (run := RunFolder(location)).is_run:
        run.require_trained()
        run.warn_if_doubtful(step := run.best_step())
        return CheckpointReader(str(run.checkpoints.prefix(step))), run
    checkpoint = CheckpointReader(location)
    run = RunFolder(Path(checkpoint.prefix).absolute().parent.parent)
    return checkpoint, run if run.is_run else None
