"""Fills a component from a run, or from any TensorFlow checkpoint."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from expframe.config.model import ComponentConfig, RunPart
from expframe.core.console import format_shape
from expframe.core.errors import UserError, listing
from expframe.data.vocabulary import Vocabulary
from expframe.runs.fields import load_vocabulary
from expframe.runs.folder import RunFolder
from expframe.sources.base import Blocks, VariableSpec, WeightAssignment
from expframe.sources.checkpoint_reader import CheckpointReader
from expframe.sources.rows import MISSING, align_rows, gather, read_word_list

_OPTIMIZER_STATE = re.compile(r".*/(Adam(_1)?|Momentum|RMSProp(_1)?|Adagrad|adam_[mv]|adagrad_squares|updates)")
# What TensorFlow 2's object-based checkpoints put after every name.
_OBJECT_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


class WarmStart:
    def __init__(self, name: str, component: ComponentConfig, seed: int) -> None:
        self._init, self._seed = component.init, seed
        part = RunPart.of(component.from_run) if component.from_run else None
        self._key = f"model.{name}.{'from_run' if part else 'init.checkpoint'}"
        self._location = part.path if part else str(self._init.checkpoint)
        try:
            self._checkpoint, self._run = _open(self._location)
        except UserError as error:
            raise UserError(f"{self._key}: {error}") from error
        self._names = {stored.removesuffix(_OBJECT_SUFFIX): stored for stored in self._checkpoint.shapes}
        scope = (part.name or name) if part else self._init.scope
        if scope is None:
            scope = name if self._under(f"{name}/") else ""
        self._scope = f"{scope.rstrip('/')}/".lstrip("/")
        if not self._under(self._scope) and not part:
            scopes = dict.fromkeys(it.partition("/")[0] for it in self._under("") if "/" in it)
            raise UserError(
                f"{self._key}: nothing in {self._location} lies in scope {scope}. It has: {listing(scopes)}."
            )

    def shape(self, local_name: str, vocabulary: Vocabulary | None) -> Sequence[int] | None:
        return self._checkpoint.shapes.get(self._names.get(self._their_name(local_name), ""))

    def supply(self, variables: list[VariableSpec]) -> WeightAssignment:
        ours = [variable.local_name for variable in variables]
        for pattern in (*self._init.rename, self._init.allow_missing):
            if isinstance(pattern, str) and not any(re.fullmatch(pattern, name) for name in ours):
                raise UserError(f"{self._key}: the rule {pattern} matches the whole of none of: {listing(ours)}.")
        values, lacking, notes = {}, {}, list[str]()
        for spec in variables:
            if (theirs := self._their_name(spec.local_name)) in self._names:
                values[spec.name] = self._values(spec, self._names[theirs], notes)
            elif not self._may_lack(spec.local_name):
                lacking[spec.name] = self._lacks(spec, theirs)
        if variables and not values:
            raise UserError(self._lacks(variables[0], self._their_name(ours[0])))
        step = Path(self._checkpoint.prefix).name
        summary = f"from {self._location}{f' ({step})' if self._run else ''}: {len(values)} of {len(ours)} variables"
        record = {"kind": "checkpoint", "path": self._checkpoint.prefix, "checksum": self._checkpoint.checksum()}
        return WeightAssignment(values, record | {"summary": "\n".join([summary, *notes])}, lacking)

    def _under(self, scope: str) -> list[str]:
        return [name for name in self._names if name.startswith(scope) and not _OPTIMIZER_STATE.fullmatch(name)]

    def _their_name(self, local_name: str) -> str:
        for pattern, replacement in self._init.rename.items():
            if match := re.fullmatch(pattern, local_name):
                try:
                    return self._scope + match.expand(replacement)
                except (re.error, IndexError) as error:
                    raise UserError(f"{self._key}: rename {pattern} to {replacement}: {error}.") from error
        return self._scope + local_name

    def _may_lack(self, local_name: str) -> bool:
        allowed = self._init.allow_missing
        return allowed if isinstance(allowed, bool) else bool(re.fullmatch(allowed, local_name))

    def _lacks(self, spec: VariableSpec, theirs: str) -> str:
        shapes = {name: self._checkpoint.shapes[self._names[name]] for name in self._under(self._scope)}
        # Those of the right shape are the likeliest, so they come first.
        names = sorted(shapes, key=lambda name: tuple(shapes[name]) != spec.shape)
        return (
            f"{self._key}: {spec.name} ({format_shape(spec.shape)}) has no source, "
            f"as {self._location} has no {theirs}. "
            f"It has: {listing(f'{name} ({format_shape(shapes[name])})' for name in names)}. "
            "Set init.scope or init.rename, or let it begin anew with init.allow_missing."
        )

    def _values(self, spec: VariableSpec, theirs: str, notes: list[str]) -> Callable[[], Blocks]:
        shape, source = self._checkpoint.shapes[theirs], f"{theirs} in {self._location}"
        if spec.vocabulary is None and not spec.is_table:
            if tuple(shape) != spec.shape:
                raise UserError(
                    f"{self._key}: {spec.name} is {format_shape(spec.shape)}, "
                    f"and {source} is {format_shape(shape)}."
                )
            return lambda: iter([self._checkpoint.read(theirs)])
        rows = align_rows(spec, shape, self._words(theirs, spec), self._key, source)
        if new := int(np.sum(rows == MISSING)):
            notes.append(f"{spec.local_name}: {len(rows) - new:,} rows follow their words, {new:,} are new")
        return lambda: gather(spec, self._checkpoint.read(theirs).__getitem__, rows, self._seed)

    def _words(self, theirs: str, spec: VariableSpec) -> Sequence[str] | None:
        if self._init.word_list:
            return read_word_list(self._init.word_list, self._init.encoding)
        if not self._run or not (field := self._run.manifest().variables.get(theirs, {}).get("rows")):
            return None
        vocabulary = load_vocabulary(self._run, field)
        tokens = list(vocabulary.tokens)
        # Special tokens follow their roles, whatever each side calls them.
        for role, token in spec.vocabulary.specials.items() if spec.vocabulary else ():
            if role in vocabulary.specials and token not in tokens:
                tokens[vocabulary.special(role)] = token
        return tokens


def _open(location: str) -> tuple[CheckpointReader, RunFolder | None]:
    """The checkpoint, and the run that it belongs to if it is one of ours."""
    if (run := RunFolder(location)).is_run:
        run.require_trained()
        return CheckpointReader(str(run.checkpoints.prefix(run.best_step()))), run
    checkpoint = CheckpointReader(location)
    run = RunFolder(Path(checkpoint.prefix).absolute().parent.parent)
    return checkpoint, run if run.is_run else None
