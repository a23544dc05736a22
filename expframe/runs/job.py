"""Resolves a command's arguments to a job: its checked config and its run folder."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path

from expframe import demo
from expframe.config.compose import compose, config_files, with_choices_resolved
from expframe.config.data import SPLITS
from expframe.config.files import EXPERIMENT, SEARCH_PATH
from expframe.config.hydra_adapter import PRIMARY
from expframe.config.hydra_settings import MODE
from expframe.config.identity import COMMAND_KEYS, DATA_LOCATIONS, NEUTRAL_KEYS, SOURCE_LOCATIONS, differences
from expframe.config.interpolation import NOW, Clock, Resolver, explaining_environment_text, is_interpolated
from expframe.config.model import BESIDE_SAME_AS, SAME_AS, shared_setting_error
from expframe.config.overrides import Override, assignment, key_of, parse
from expframe.config.schema import Config
from expframe.config.stored import escaped, without_command_keys
from expframe.config.structure import TARGET, structure, unstructure
from expframe.config.tree import Tree, flatten, lookup, map_texts, put, within
from expframe.core import (
    StopRequests,
    UserError,
    choose,
    explaining_unreadable,
    listing,
    naming_key,
    shell_word,
    tell,
    warn,
)
from expframe.core.redaction import redact
from expframe.data.fields import declare_fields, token_fields
from expframe.data.readers import format_names
from expframe.files.locations import is_local, parse_location
from expframe.files.run_files import CONFIG
from expframe.files.shards import find_shards
from expframe.runs import tables
from expframe.runs.credentials import find_folder, warn_of_secrets, with_secrets
from expframe.runs.folder import RunFolder
from expframe.runs.former_defaults import as_it_was_meant, with_former_defaults
from expframe.runs.from_run import with_parts_of_runs

# What a command that only reads a run, such as mode=predict, may set to other values than the run has stored.
_FREE_AFTER_TRAINING = (
    *NEUTRAL_KEYS,
    *DATA_LOCATIONS,
    "data.encoding",
    "data.fields.*.column",
    "data.fields.*.ignore",
    "data.fields.*.prefix",
    "data.fields.*.window",
    "data.reader",
    "data.format",
    "data.header",
    "metrics",
    "train.monitor",
    "train.precision",
    "head",
)
_MODES_WITHOUT_RUN = ("inspect", "report", "cache")


@dataclass(frozen=True)
class Job:
    """One command, composed and validated, which any mode can run. A sweep is many of them."""

    overrides: Sequence[Override]
    raw_config: Config
    """With demo inputs still named `demo:`."""
    folder: RunFolder
    stops: StopRequests = StopRequests()  # noqa: RUF009 (it is frozen)
    given_tables: Path | None = None
    """The temporary folder with the examples that this call from Python was given. See `runs.tables`."""
    sweep: Sequence[str] = ()
    """The arguments of the sweep that this job is part of, lists of values included, but not Hydra's own."""
    time_argument: str | None = None
    """The `now=` that gives this job's time, if the config reads `${now:}` and the command has named no time."""
    is_dated: bool = False
    """Whether the folder's name holds that time, so that the same command would begin another run."""

    @cached_property
    def config(self) -> Config:
        """The config with every demo input, and every table from Python, replaced by a real file."""
        tree = demo.materialise(unstructure(self.raw_config))
        for split in SPLITS:
            tree["data"][split] = map_texts(tree["data"][split], lambda text: str(self._table_files.get(text, text)))
        return structure(Config, tree)

    def read_tables(self) -> dict[str, bytes]:
        """The file of each table from Python, by location, for the run to keep."""
        with explaining_unreadable():
            return {location: path.read_bytes() for location, path in self._table_files.items()}

    @cached_property
    def _table_files(self) -> dict[str, Path]:
        config, folders = self.raw_config, [self.given_tables] if self.given_tables else []
        folders += [RunFolder(config.fork_from).path / tables.FOLDER] if config.fork_from else []
        locations = filter(
            tables.is_table, (path for split in SPLITS for path in config.data.locations(split).values())
        )
        return {location: tables.find_table(location, self.folder, folders) for location in locations}

    @cached_property
    def stored(self) -> Tree:
        """The config as the run keeps it: valid from any working folder, and without secrets."""
        data = self.raw_config.data
        if data.root and is_local(data.root):
            data = replace(data, root=str(Path(data.root).expanduser().absolute()))
        elif not data.root:
            data = data.with_absolute_paths()
        return map_texts(without_command_keys(unstructure(replace(self.raw_config, data=data))), redact)

    def arguments(self, without: Sequence[str] = ()) -> list[str]:
        """The overrides as they were typed, except for those of some keys, and Hydra's that only a sweep needs."""
        return [given.text for given in self.overrides if given.key not in without and _belongs_to_job(given)]

    def command(self, *extra: str, without: Sequence[str] = ()) -> str:
        """This job as a shell command, with some overrides added or left out."""
        return command(*self.arguments([*without, *map(key_of, extra)]), *extra)


def _belongs_to_job(override: Override) -> bool:
    overrules_multirun = override.key == MODE and str(override.value).upper() != "MULTIRUN"
    return not override.configures_hydra or override.key == SEARCH_PATH or overrules_multirun


def command(*arguments: str) -> str:
    return " ".join(["python -m expframe", *(shell_word(redact(argument)) for argument in arguments)])


def stored_config(folder: RunFolder) -> Tree:
    """A run's config under today's schema: a key that was added since has the value that changes nothing."""
    folder.manifest()  # A run of a newer format is refused as such, and not for a key that is unknown here.
    stored = folder.config()
    with naming_key(str(folder.path / CONFIG)):
        return unstructure(structure(Config, as_it_was_meant(stored)))


def resolve(arguments: Sequence[str], began: datetime | None = None) -> Job:
    """`began` is the time for `${now:}`, if the job is one of several that must share it."""
    overrides = parse(arguments)
    clock = Clock.of(overrides, began)
    with explaining_environment_text():
        job = _resolve(with_choices_resolved(overrides, clock), clock)
    if not clock.readings or clock.is_given:
        return job
    if job.raw_config.mode in _MODES_WITHOUT_RUN:  # They start no process, and some refuse any key but their own.
        return replace(job, time_argument=clock.argument)
    # Every process that is started with the job's arguments, and every command that it prints, gets the same time.
    return replace(
        job,
        overrides=[*job.overrides, *parse([clock.argument])],
        time_argument=clock.argument,
        is_dated=job.raw_config.mode in ("train", "plan") and clock.is_in(job.folder.path.as_posix()),
    )


def note_dated_folder(job: Job) -> None:
    if job.is_dated:
        tell(
            f"note: {job.folder} is named after the time, so the same command will not continue this run. "
            f"To continue it, add {job.time_argument}"
        )


def _resolve(overrides: Sequence[Override], clock: Clock) -> Job:
    given = {override.key: override.value for override in overrides}
    if structure(Config, {"mode": given.get("mode", "train")}).mode in ("train", "plan"):
        job = _training_job(overrides, clock)
        warn_of_secrets(job.raw_config, job.folder, overrides)
        return job
    if given["mode"] in _MODES_WITHOUT_RUN:
        config = structure(Config, compose(overrides, clock=clock))
        own = [override for override in overrides if override.key != NOW and not override.configures_hydra]
        return Job(own, config, RunFolder(str(config.input)))
    if given["mode"] == "compare":  # Its other overrides are for each of its runs.
        own = [override for override in overrides if override.key in COMMAND_KEYS]
        config = structure(Config, compose(own, clock=clock))
        return Job(overrides, config, RunFolder(str(config.input)))
    if is_interpolated(given.get("run_dir")) and _names_files(overrides):
        run_dir = compose(overrides, clock=clock)["run_dir"]
    else:
        run_dir = Resolver(clock, overrides).typed("run_dir")
    if run_dir:
        applied = [override for override in overrides if override.key not in (EXPERIMENT, "run_dir")]
        applied.append(Override("run_dir", escaped(str(run_dir)), assignment("run_dir", str(run_dir))))
        return _reading_job(overrides, RunFolder(str(run_dir)), applied, clock)
    # Without run_dir, the run is the one that the same overrides would train.
    training = _training_job(overrides, clock)
    applied = [override for override in overrides if within(override.key, (*NEUTRAL_KEYS, SEARCH_PATH))]
    return _reading_job(overrides, training.folder, applied, clock, unstructure(training.raw_config))


def _names_files(overrides: Sequence[Override]) -> bool:
    """Whether the command names an experiment or a primary config, and so does not start from a stored config."""
    given = {override.key: override.value for override in overrides}
    return EXPERIMENT in given or str(given.get("config_name") or PRIMARY).removesuffix(".yaml") != PRIMARY


def _training_job(overrides: Sequence[Override], clock: Clock) -> Job:
    base = None if _names_files(overrides) else _base_run(overrides, clock)
    tree = _compose(overrides, base.config() if base else None, clock)
    place = structure(Config, {key: tree[key] for key in ("name", "runs_root", "run_dir", "restart") if key in tree})
    folder = RunFolder(place.run_dir) if place.run_dir else find_folder(Path(place.runs_root, place.name), overrides)
    own = None if place.restart else folder
    config = validate(with_former_defaults(with_parts_of_runs(tree, own), own), overrides)
    if not config.model or not config.data.fields:
        experiments = listing(config_files(overrides).options(EXPERIMENT))
        raise UserError(f"there is no model or no data. Add +experiment=NAME, out of: {experiments}; or run_dir=RUN.")
    return Job(overrides, config, folder)


def _base_run(overrides: Sequence[Override], clock: Clock) -> RunFolder | None:
    """The run whose stored config a command without an experiment starts from."""
    typed = {override.key: override.value for override in overrides if override.value is not None}
    resolver = Resolver(clock, overrides)
    for key in typed.keys() & {"fork_from", "run_dir", "runs_root"}:
        # With another base, the new run's place may refer to that one's settings, which are not known yet.
        typed[key] = resolver.typed(key, optional=key != "fork_from" and bool(typed.keys() & {"fork_from", "model"}))
    given = {key: str(value) for key, value in typed.items() if value is not None}
    if "run_dir" in given and (RunFolder(given["run_dir"]).path / CONFIG).is_file():
        base = RunFolder(given["run_dir"])
    elif "fork_from" in given:
        base = RunFolder(given["fork_from"])
        # A fork that has begun no longer needs the run that it came from.
        forks = (find_folder(parent, overrides) for parent in Path(given.get("runs_root", Config.runs_root)).glob("*"))
        base = base if base.is_run else next((fork for fork in forks if (fork.path / CONFIG).is_file()), base)
    elif "run_dir" in given and "model" not in given:
        base = RunFolder(given["run_dir"])
    else:
        return None
    if not base.is_run:
        base.require_trained()
    base.manifest()  # Refuses a run of a newer format.
    return base


def _reading_job(
    overrides: Sequence[Override],
    folder: RunFolder,
    applied: Sequence[Override],
    clock: Clock,
    secrets: Tree | None = None,
) -> Job:
    """A job on a trained run: its stored config, with the `applied` overrides and the URLs of the config `secrets`."""
    folder.require_trained()
    stored = with_secrets(stored_config(folder), secrets)
    job = Job(overrides, validate(_compose(applied, stored, clock), applied), folder)
    to_reproduce = (*SOURCE_LOCATIONS, "hooks") if job.raw_config.mode == "reproduce" else ()
    if changed := differences(stored, job.stored, (*_FREE_AFTER_TRAINING, *to_reproduce)):
        reason = f"{folder} is trained, and mode={job.raw_config.mode} cannot change that:"
        raise UserError("\n  ".join([reason, *changed]))
    with naming_key("ensemble"):
        for path in job.raw_config.ensemble or ():
            RunFolder(path).require_trained()
    return job


def _compose(overrides: Sequence[Override], stored: Tree | None, clock: Clock) -> Tree:
    tree = compose(overrides, stored, clock)
    given = flatten({override.key: override.value for override in overrides})
    if stored and "data.root" not in given:
        # A path on the command line is relative to the working folder, and not to the run's stored data.root.
        for key in (key for key in given if within(key, [f"data.{split}.*" for split in SPLITS])):
            value = lookup(tree, key) if is_interpolated(given[key]) else given[key]
            if (found := map_texts(value, _from_working_folder)) != value:
                put(tree, key, found)
    return tree


def _from_working_folder(location: str) -> str:
    is_here = is_local(location) and _is_in_working_folder(location)
    return str(Path(location).expanduser().absolute()) if is_here else location


def _is_in_working_folder(location: str) -> bool:
    with suppress(UserError):  # A pattern that matches nothing here.
        return any(parse_location(shard).path.exists() for shard in find_shards(location))
    return False


def validate(tree: Tree, overrides: Sequence[Override]) -> Config:
    """The config of a composed tree, after the checks that need the registries or the command's own words."""
    config = structure(Config, tree)
    choose(dict.fromkeys(["auto", *format_names()]), config.data.format, "data.format")
    fields = declare_fields(config.data)
    for field in fields.values():
        field.check(fields)
    if config.train.batch_tokens and not any(field.is_sequence for field in token_fields(fields).values()):
        raise UserError("train.batch_tokens needs a text field. Use train.batch_size.")
    reject_ineffective_overrides(overrides, config)
    return config


def reject_ineffective_overrides(overrides: Sequence[Override], config: Config) -> None:
    """Refuses a typed setting that the rest of the config leaves without effect. A sweep over it would give copies."""
    typed = flatten({override.key: override.value for override in overrides})
    paths = [path for split in SPLITS for path in config.data.locations(split).values() if is_local(path)]
    if typed.get("data.root") and all(Path(path).is_absolute() for path in paths):
        raise UserError("data.root would have no effect, as no path in data.train, data.dev or data.test is relative.")
    texts = [field for field in token_fields(declare_fields(config.data)).values() if field.is_sequence]
    if "data.max_length" in typed and texts and all(field.tokenizer.is_pretrained for field in texts):
        key = f"{texts[0].key}.tokenizer.max_length"
        warn(f"data.max_length has no effect, as a pretrained tokenizer cuts long texts. Its limit is {key}.")
    if config.decode.samples and typed.get("decode.beam_size") not in (None, 1):
        raise UserError("decode.beam_size would have no effect in sampling. For several samples, set decode.n_best.")
    for key in ("decode.temperature", "decode.top_k", "decode.top_p") if config.decode.sample is False else ():
        if typed.get(key) is not None:
            raise UserError(f"{key} would have no effect, as decode.sample is false.")
    for name, component in config.model.items():
        # In a file, a null beside `same_as` removes a key that another file set. Typed, it would be ignored.
        for key in (key for key in typed if component.same_as and key.startswith(f"model.{name}.")):
            if (setting := key.split(".")[2]) not in (TARGET, SAME_AS, *BESIDE_SAME_AS):
                raise shared_setting_error(f"model.{name}", str(component.same_as), setting)
    for key, stronger, value in _overridden_keys(config):
        # Allowed if the overriding key was also given.
        if value and typed.get(key) is not None and stronger not in typed:
            raise UserError(f"{key} would have no effect, as {stronger} is {value}. Leave it out, or change that too.")


def _overridden_keys(config: Config) -> Iterator[tuple[str, str, object]]:
    """Each key that another can override, that other key, and its value, which is true if it does."""
    yield "train.batch_size", "train.batch_tokens", config.train.batch_tokens
    for field in token_fields(declare_fields(config.data)).values():
        key, vocab = field.key, field.config.vocab
        for setting in field.tokenizer.ignored_settings:
            yield f"{key}.vocab.{setting}", f"{key}.tokenizer", field.config.tokenizer
        for setting in ("min_count", "max_size"):
            yield f"{key}.vocab.{setting}", f"{key}.vocab.same_as", vocab.same_as
            yield f"{key}.vocab.{setting}", f"{key}.vocab.path", vocab.path
