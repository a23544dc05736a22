"""Expands `from_run` into the settings that a component or a field takes from another run."""

import re
from copy import deepcopy
from functools import cache
from typing import Any

from expframe.config.model import SAME_AS, ComponentConfig, RunPart
from expframe.config.structure import TARGET, class_takes, structure, unstructure
from expframe.config.tree import Tree, lookup, put
from expframe.core import UserError, naming_key, suggest, tell
from expframe.data.fields import FIELD_KINDS
from expframe.runs.folder import RunFolder

# How a part was initialised and trained there, and where its data lay, says nothing of how it is used here.
_NOT_TAKEN = {
    "model": ("init", "freeze", "lr_scale", "loss_weight", "from_run", *ComponentConfig.yielding_keys),
    "data.fields": ("column", "answer", "window", "vocab", "from_run"),
}
# A command may be composed several times.
_tell_once = cache(tell)


def with_parts_of_runs(tree: Tree, own: RunFolder | None) -> Tree:
    """Fills in the settings. A run that has begun has them in its `own` stored config, as the other may be gone."""
    tree, stored = deepcopy(tree), own.config() if own and own.has_trained else {}
    for section, not_taken in _NOT_TAKEN.items():
        nodes = lookup(tree, section)
        for name, node in nodes.items() if isinstance(nodes, dict) else ():
            if not isinstance(node, dict) or not node.get("from_run"):
                continue
            key = f"{section}.{name}"
            part = RunPart.of(structure(str | RunPart, node["from_run"], f"{key}.from_run"))
            settings = lookup(stored, key)
            if _is_taken_from(settings, part):
                part = RunPart(**settings["from_run"])
            elif node.keys() & {TARGET, "kind"} and part.name and not RunFolder(part.path).is_run:
                continue  # Expanded already, in the stored config that a fork starts from.
            else:
                part, settings = _read_settings(key, section, name, part)
            left = {setting for setting in not_taken if section != "model" or not class_takes(settings, setting)}
            taken = {setting: value for setting, value in settings.items() if setting not in left}
            nodes[name] = _with_their_model(taken | node, taken, key) | {"from_run": unstructure(part)}
    return tree


def _with_their_model(ours: Tree, theirs: Tree, key: str) -> Tree:
    """A Hugging Face model's files come from the other run, so the config must name that run's model."""
    is_pretrained = re.fullmatch(r"expframe\..*\.Pretrained\w+", str(theirs.get(TARGET)))
    setting = "path" if is_pretrained else "tokenizer.pretrained"
    if (model := lookup(theirs, setting)) and lookup(ours, setting) not in (None, model):
        _tell_once(f"{key}.{setting} is {model}, as in the run that from_run names, and not {lookup(ours, setting)}")
        put(ours, setting, model)
    return ours


def _is_taken_from(settings: Any, part: RunPart) -> bool:
    source = lookup(settings, "from_run")
    return isinstance(source, dict) and source["path"] == part.path and part.name in (None, source["name"])


def _read_settings(key: str, section: str, name: str, part: RunPart) -> tuple[RunPart, Tree]:
    run = RunFolder(part.path)
    with naming_key(f"{key}.from_run"):
        run.require_trained()
        run.verify()
    theirs = lookup(run.config(), section)
    texts = [other for other, settings in theirs.items() if section == "data.fields" and _is_text_input(settings)]
    chosen = part.name or (texts[0] if name not in theirs and len(texts) == 1 else name)
    if chosen not in theirs:
        raise UserError(
            f"{key}.from_run: {run} has no {section}.{chosen}. {suggest(chosen, theirs)} "
            f"Name it as in from_run: {{path: {part.path}, name: NAME}}."
        )
    if section == "model" and TARGET not in theirs[chosen]:
        owner = theirs[chosen][SAME_AS]
        raise UserError(
            f"{key}.from_run: in {run}, {chosen} is the same as {owner}. Take that one with "
            f"from_run: {{path: {part.path}, name: {owner}}}, and use it a second time with `same_as`."
        )
    return RunPart(part.path, chosen), theirs[chosen]


def _is_text_input(field: Tree) -> bool:
    is_input = not field["answer"] or bool(field.get("window"))
    return field["kind"] in FIELD_KINDS and FIELD_KINDS[field["kind"]].is_text and is_input
