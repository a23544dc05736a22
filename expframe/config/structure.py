"""Turns plain YAML values into typed objects, and back. A class's signature is its schema."""

import inspect
import math
import sys
import sysconfig
import types
from collections import abc
from collections.abc import Container, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

from expframe.core import UserError, importing_tensorflow, naming_key, suggest, wrong_value

TARGET = "_target_"


@dataclass(frozen=True)
class Bounds:
    """Limits on a number, for use in `Annotated`."""

    at_least: float = -math.inf
    above: float = -math.inf
    below: float = math.inf

    def check(self, value: float, key: str) -> None:
        for holds, rule in (
            (value >= self.at_least, f"at least {self.at_least:.15g}"),
            (value > self.above, f"above {self.above:.15g}"),
            (value < self.below, f"below {self.below:.15g}"),
        ):
            if not holds:
                raise UserError(f"{key} must be {rule}, not {value}.")


Count = Annotated[int, Bounds(at_least=1)]
Natural = Annotated[int, Bounds(at_least=0)]
Positive = Annotated[float, Bounds(above=0)]
NonNegative = Annotated[float, Bounds(at_least=0)]
Fraction = Annotated[float, Bounds(at_least=0, below=1)]


@dataclass(frozen=True)
class Plugin:
    """A class that YAML names by `_target_`, with its arguments. A subclass's fields sit beside those in YAML."""

    method: ClassVar[str] = "__init__"
    """What tells a class of the right kind. It needs no base class, and is never constructed without this method."""
    yielding_keys: ClassVar[tuple[str, ...]] = ()
    """Those of a subclass's keys that are left to a class which has a setting of the same name."""

    target: str
    cls: type
    arguments: Mapping[str, Any]

    def create(self) -> Any:
        return self.cls(**self.arguments)

    @classmethod
    def structure_section(cls, entries: Mapping[str, Any], key: str) -> dict[str, Any]:
        """Validates the entries of a section, such as `model`. A subclass may let one entry refer to another."""
        return {name: structure(cls, entry, f"{key}.{name}") for name, entry in entries.items()}

    def stored_keys(self) -> Container[str] | None:
        """The only keys to write out, where the others follow from another entry."""
        return None


@dataclass(frozen=True)
class Setting:
    """A constructor parameter that YAML can set: its name in Python, its type hint and its default."""

    parameter: str
    hint: Any
    default: Any


@cache
def _introspect(cls: type) -> tuple[dict[str, Any], inspect.Signature]:
    """The types and the parameters of a class's constructor. Composing one config asks for them a hundred times."""
    try:
        hints = get_type_hints(cls if is_dataclass(cls) else cls.__init__, include_extras=True)  # type: ignore[misc]
    except NameError:  # An annotation that only type checkers can resolve.
        hints = {}
    return hints, inspect.signature(cls)


def settings_of(cls: type) -> dict[str, Setting]:
    """The settings that a class takes, by key. A parameter named `except_` has the key `except`."""
    if cls.__init__ is object.__init__:  # type: ignore[misc]
        return {}
    hints, signature = _introspect(cls)
    factories = {f.name: f.default_factory for f in fields(cls)} if is_dataclass(cls) else {}
    made = {name: factory() for name, factory in factories.items() if callable(factory)}
    own = {f.name for f in fields(Plugin)} if issubclass(cls, Plugin) else set()
    return {
        name.removesuffix("_"): Setting(name, hints.get(name, Any), made.get(name, parameter.default))
        for name, parameter in signature.parameters.items()
        if name not in own and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
    }


def structure(hint: Any, value: Any, key: str = "") -> Any:
    """Validates `value` and converts it to the type `hint`. `key` is its place in the config, for error messages."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType):
        hint = next((option for option in arguments if _fits(option, value)), None)
        if hint is None:
            raise _mismatch(arguments, value, key)
        return structure(hint, value, key)
    if not _fits(hint, value):
        raise _mismatch([hint], value, key)
    if origin is Annotated:
        value = structure(arguments[0], value, key)
        for bounds in arguments[1:]:
            if isinstance(bounds, Bounds):
                bounds.check(value, key)
        return value
    if origin in (dict, abc.Mapping):
        # Null removes an entry, so that a command can drop a component or a metric.
        entries = {str(name): entry for name, entry in value.items() if entry is not None}
        if _is_plugin(arguments[1]):
            return arguments[1].structure_section(entries, key)
        return {name: structure(arguments[1], entry, f"{key}.{name}") for name, entry in entries.items()}
    if origin in (list, tuple, abc.Sequence):
        items = [structure(arguments[0], item, f"{key}[{index}]") for index, item in enumerate(value)]
        return items if origin is list else tuple(items)
    if _is_plugin(hint):
        return _structure_plugin(hint, value, key)
    if isinstance(hint, type) and is_dataclass(hint):
        _reject_unknown_keys(value, list(settings_of(hint)), key, "")
        return _construct(hint, _structure_arguments(hint, value, key), key)
    return hint(value) if hint in (float, str, Path) else value


def unstructure(value: Any) -> Any:
    """The inverse of `structure`: plain YAML values, with every default spelt out."""
    if is_dataclass(value) and not isinstance(value, type):
        own = {key: unstructure(getattr(value, setting.parameter)) for key, setting in settings_of(type(value)).items()}
        if not isinstance(value, Plugin):
            return own
        given = {
            key: unstructure(value.arguments.get(setting.parameter, setting.default))
            for key, setting in settings_of(value.cls).items()
        }
        own = {key: item for key, item in own.items() if key not in given}
        entry = {TARGET: value.target, **own, **{key: item for key, item in given.items() if _is_plain(item)}}
        kept = value.stored_keys()
        return {key: item for key, item in entry.items() if kept is None or key in kept}
    if isinstance(value, Mapping):
        return {key: unstructure(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [unstructure(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def class_takes(entry: Mapping[str, Any], setting: str) -> bool:
    """Whether the class that an entry names has a setting of this name. A class that is not found has none."""
    try:
        return isinstance(entry.get(TARGET), str) and setting in settings_of(_import_class(entry[TARGET], TARGET))
    except UserError:  # It is reported with its key if the entry is still there when the config is checked.
        return False


def _is_plugin(hint: Any) -> bool:
    return isinstance(hint, type) and get_origin(hint) is None and issubclass(hint, Plugin)


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return value is None or type(value) in (str, int, float, bool)


def _fits(hint: Any, value: Any) -> bool:
    """Whether `value` has the outer type of `hint`. Items and fields are not checked."""
    origin = get_origin(hint)
    if origin is Annotated:
        return _fits(get_args(hint)[0], value)
    if origin is Literal:
        return any(type(value) is type(choice) and value == choice for choice in get_args(hint))
    if (origin or hint) in (dict, abc.Mapping) or is_dataclass(hint):
        return isinstance(value, dict)
    if (origin or hint) in (list, tuple, abc.Sequence):
        return isinstance(value, list)
    if hint is float:
        return type(value) in (int, float) and math.isfinite(value)
    if hint in (str, Path):
        return type(value) in (str, int)  # A file or a run may be called 2024.
    return type(value) is hint if hint in (int, bool, type(None)) else True


def describe(hint: Any) -> str:
    """A type hint in plain words, such as "a whole number or null"."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return describe(arguments[0])
    if origin in (Union, types.UnionType):
        return " or ".join(dict.fromkeys(map(describe, arguments)))
    if origin is Literal:
        return " or ".join(map(str, arguments))
    if (origin or hint) in (list, tuple, abc.Sequence):
        return "a list"
    words = {int: "a whole number", float: "a number", bool: "true or false", str: "text", Path: "a path"}
    return {**words, type(None): "null", Any: "anything"}.get(hint, "a mapping")


def _mismatch(hints: abc.Sequence[Any], value: Any, key: str) -> UserError:
    choices = [str(choice) for hint in hints if get_origin(hint) is Literal for choice in get_args(hint)]
    return wrong_value(key, " or ".join(dict.fromkeys(map(describe, hints))), value, choices)


def _reject_unknown_keys(given: Mapping[str, Any], known: list[str], key: str, owner: str) -> None:
    prefix = f"{key}." if key else ""
    for name in given:
        if name not in known:
            raise UserError(f"{prefix}{name} is not a setting{owner}. {suggest(str(name), known, prefix)}")


def _structure_arguments(cls: type, given: Mapping[str, Any], key: str) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for name, setting in settings_of(cls).items():
        path = f"{key}.{name}" if key else name
        if name not in given:
            if setting.default is inspect.Parameter.empty:
                raise UserError(f"{path} is needed: give it {describe(setting.hint)}.")
        elif given[name] is None and isinstance(setting.default, dict):
            arguments[setting.parameter] = {}
        elif given[name] is not None or not is_dataclass(setting.default):
            arguments[setting.parameter] = structure(setting.hint, given[name], path)
    return arguments


def _construct(cls: type, arguments: Mapping[str, Any], key: str) -> Any:
    with naming_key(key, ValueError):
        return cls(**arguments)


def _structure_plugin(kind: type[Plugin], given: Mapping[str, Any], key: str) -> Plugin:
    if not isinstance(target := given.get(TARGET), str):
        raise UserError(f"{key} needs a {TARGET} that names its class, such as my_module.MyClass.")
    cls = _import_class(target, f"{key}.{TARGET}")
    if kind.method not in dir(cls):
        raise UserError(f"{key}: {target} cannot serve here, as it has no method {kind.method}.")
    if clashes := (settings_of(cls).keys() & settings_of(kind).keys()) - set(kind.yielding_keys):
        raise UserError(f"{key}: {target} has a setting called {min(clashes)}, which expframe uses. Rename it.")
    _reject_unknown_keys(given, [TARGET, *settings_of(cls), *settings_of(kind)], key, f" of {cls.__name__}")
    arguments = _structure_arguments(cls, given, key)
    _construct(cls, arguments, key)  # Only to run the class's own checks now.
    own = _structure_arguments(kind, {name: given[name] for name in given.keys() - settings_of(cls).keys()}, key)
    return _construct(kind, {"target": target, "cls": cls, "arguments": arguments, **own}, key)


def _import_class(target: str, key: str) -> type:
    module_name, _, name = target.rpartition(".")
    if not module_name or target.startswith("."):
        raise UserError(f"{key} must be module.Class, such as expframe.components.{name}, not {target!r}.")
    # Only `python -m` puts the working folder on the path; the `expframe` script does not.
    original = sys.path
    sys.path = [*original, str(Path.cwd())]
    invalidate_caches()
    try:
        _reject_standard_library(module_name, target, key)
        with importing_tensorflow():
            module = import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"{key}: {target} cannot be imported: there is no module {error.name} here or among the installed ones."
        ) from error
    finally:
        sys.path = original
    cls: Any = getattr(module, name, None)
    if not isinstance(cls, type):
        classes = [other for other, item in vars(module).items() if isinstance(item, type)]
        raise UserError(f"{key}: {module_name} has no class {name}. {suggest(name, classes, module_name + '.')}")
    # Any module may have imported it. A class that `type` or `make_dataclass` made only claims to be from there.
    is_from_its_module = getattr(sys.modules.get(cls.__module__), cls.__name__, None) is cls
    if is_from_its_module:
        _reject_standard_library(cls.__module__, target, key)
    return cls


def _reject_standard_library(module_name: str, target: str, key: str) -> None:
    """None of its classes can serve, yet some have the method: `zipfile.ZipFile` has `read`, and can empty a file."""
    package = module_name.partition(".")[0]
    # A user's module may shadow one of these names.
    origin = spec.origin if package in sys.stdlib_module_names and (spec := find_spec(package)) else None
    if origin in ("built-in", "frozen") or (origin and Path(origin).is_relative_to(sysconfig.get_path("stdlib"))):
        raise UserError(
            f"{key}: {target} cannot serve here, as {package} is part of Python's standard library. "
            "If you mean a module of your own, rename it."
        )
