"""Writes config.md from the schema and the built-in classes: `python docs/make_reference.py`."""

import ast
import inspect
import json
from dataclasses import is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import get_args, get_origin

from expframe import components, metrics
from expframe.config.schema import Config
from expframe.config.structure import Plugin, describe, settings_of, unstructure

HEAD = """\
# Config reference

Every key can be set in YAML or on the command line. The defaults are the schema's; an experiment's file may set others,
and `--cfg job` shows the result. This page is written by `docs/make_reference.py`.
"""


def field_docstrings(cls):
    """The docstring under each field of a dataclass, by field name."""
    found = {}
    for base in reversed([base for base in cls.__mro__ if is_dataclass(base)]):
        for field, text in pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr):
                found[field.target.id] = " ".join(text.value.value.split())
    return found


def setting_rows(cls, prefix):
    """A Markdown table row for each setting of a dataclass, including nested settings."""
    for name, setting in settings_of(cls).items():
        key, hint = prefix + name, setting.hint
        if meaning := field_docstrings(cls).get(setting.parameter):
            default = (
                "needed"
                if setting.default is inspect.Parameter.empty
                else f"`{json.dumps(unstructure(setting.default))}`"
            )
            yield f"| `{key}` | {describe(hint)} | {default} | {meaning} |"
        elif not is_dataclass(hint):
            raise ValueError(f"{key} has no docstring")
        for inner in (hint, *get_args(hint)):
            if isinstance(inner, type) and is_dataclass(inner) and inner is not Plugin:
                yield from setting_rows(inner, f"{key}.<name>." if get_origin(hint) is dict else f"{key}.")


def table(lines):
    return "\n".join(["| Key | Type | Default | Meaning |", "|---|---|---|---|", *lines]) + "\n" if lines else ""


def class_sections(module, method):
    """The Markdown for each dataclass that a package exports and that defines this method."""
    for name in sorted(module.__all__):
        cls = getattr(module, name)
        if is_dataclass(cls) and any(method in vars(base) for base in cls.__mro__):
            yield f"### {module.__name__}.{name}\n\n{inspect.getdoc(cls)}\n"
            if method == "build":
                ports = list(inspect.signature(cls.build).parameters.values())[2:]
                shown = ("any names" if port.kind is port.VAR_KEYWORD else f"`{port.name}`" for port in ports)
                yield f"Ports: {', '.join(shown)}.\n"
            yield table(list(setting_rows(cls, "")))


def reference():
    sections = {}
    for row in setting_rows(Config, ""):
        section = row.split("`")[1].split(".")[0]
        nested = is_dataclass(hint := settings_of(Config)[section].hint) or get_origin(hint) is dict
        sections.setdefault(section if nested else "Top level", []).append(row)
    parts = [HEAD, *(f"## {name}\n\n{table(lines)}" for name, lines in sections.items())]
    parts += ["## Components\n", *class_sections(components, "build")]
    parts += ["## Metrics\n", *class_sections(metrics, "__call__")]
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(reference(), encoding="utf-8")
