"""Chooses the layout that holds a run's model, and writes it as a folder."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from expframe.contract import Loss
from expframe.core import UserError, format_bytes, listing, say, tf, warn
from expframe.files.file_system import PERMISSIONS, if_supported
from expframe.files.outputs import replacing_folder
from expframe.graph import error_reason
from expframe.huggingface.model_files import require_libraries
from expframe.inference.huggingface.adapter import Adapter
from expframe.inference.huggingface.chain import Chain
from expframe.inference.huggingface.classifier import classifier_of
from expframe.inference.huggingface.generator import TransformersGenerator, generator_head
from expframe.inference.huggingface.parts import Export, Parts, Pretrained
from expframe.inference.huggingface.sentence_model import SentenceModel
from expframe.inference.trained import build_stored_model, describe_steps, restore_model
from expframe.runs import Job

RECORD = "expframe.json"
"""Lists the folder's files. It tells an export, which may be replaced, from any other model in the same format."""


def export_huggingface(job: Job, output: str) -> None:
    config, path = job.raw_config, Path(output).expanduser().resolve()
    if output == "-":
        raise UserError(f"format={config.format} writes a folder. Name one, as in output=my_model.")
    try:
        _require_replaceable(path, output)
        export, steps = _collect(job)
        record = {"format": config.format, "steps": steps, "files": sorted(export.files), "notes": export.notes}
        with replacing_folder(path) as staging:
            _write(staging, {RECORD: record | {"usage": export.usage}} | export.files)
            _require_replaceable(path, output)  # Minutes may have passed.
    except OSError as error:
        raise UserError(f"output: {output} cannot be written: {error_reason(error)}") from error
    size = format_bytes(sum(file.stat().st_size for file in _files_in(path)))
    say(f"Wrote {describe_steps(steps)} of {job.folder} to {output} as {export.title} ({size})")
    code = [f"folder = {str(Path(output).expanduser())!r}", *export.usage]
    say("\n".join([*export.notes, "To load it:", *(f"  {line}" for line in code)]))


def _collect(job: Job) -> tuple[Export, list[int]]:
    with tf.Graph().as_default():
        model = build_stored_model(job.raw_config, job.folder)
        source = generator_head(model) or Chain.find(model)
        require_libraries(str(job.folder))
        session, steps = restore_model(model, job.folder)
    with session:
        if isinstance(source, Chain):
            chosen, export = source.head, _export_chain(job, Parts(model, source, session, job.folder.components))
        else:
            chosen, generator = source, TransformersGenerator(model, source, session, job.folder.components)
            export = adapter.with_generator(generator) if (adapter := _adapter(job, generator)) else generator.export()
    for head in model.evaluation.of_kind(Loss):
        if head != chosen and model.variables_of(head):
            warn(f"the folder holds one head, model.{chosen}. For model.{head}, export again with head={head}.")
    return export, steps


def _export_chain(job: Job, parts: Parts) -> Export:
    adapter = _adapter(job, parts)
    if classifier := classifier_of(parts):
        return adapter.with_classifier(classifier) if adapter else classifier.export()
    sentence_model = SentenceModel(parts)
    return adapter.with_modules(sentence_model) if adapter else sentence_model.export()


def _adapter(job: Job, parts: Pretrained) -> Adapter | None:
    return Adapter(parts, job.folder.manifest()) if job.raw_config.format == "peft" else None


def _write(folder: Path, files: dict[str, Any]) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    for name, content in files.items():
        (path := folder / name).parent.mkdir(exist_ok=True)
        if path.suffix != ".safetensors":
            is_json = not isinstance(content, bytes)
            path.write_bytes(f"{json.dumps(content, indent=2, ensure_ascii=False)}\n".encode() if is_json else content)
            continue
        try:
            save_file({key: np.ascontiguousarray(tensor) for key, tensor in content.items()}, path, {"format": "pt"})
        except SafetensorError as error:
            raise OSError(str(error)) from error
        with if_supported(PERMISSIONS, path):
            shutil.copymode(folder / RECORD, path)  # The library lets only the file's owner read it.


def _require_replaceable(path: Path, output: str) -> None:
    """Replacing a folder deletes all that it holds, so that must be an earlier export and no more."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    try:
        written = {RECORD, *json.loads((path / RECORD).read_bytes())["files"]}
    except (OSError, ValueError, LookupError, TypeError):
        raise UserError(
            f"output: {output} exists and is no export of format hf or peft, so it is left as it is. Name a new folder."
        ) from None
    if others := sorted({file.relative_to(path).as_posix() for file in _files_in(path)} - written):
        raise UserError(
            f"output: {output} holds more than an export: {listing(others)}. Move that away, or name a new folder."
        )


def _files_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
