"""Reads a folder for each class with a text file for each example, as IMDB and 20 Newsgroups come, packed or not."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from expframe.core import UserError, listing
from expframe.data.readers.base import BinaryReader, InputFile, Record
from expframe.files.inputs import Bundle
from expframe.files.shards import natural_order
from expframe.files.text import decode_lines

_SPLIT = re.compile(r"train(ing)?|dev|val(id(ation)?)?|test(ing)?", re.IGNORECASE)
_UNLABELLED = re.compile(r"unsup(ervised)?|unlabell?ed", re.IGNORECASE)
_NO_EXAMPLE = re.compile(
    r"\A(readme|licen[cs]e)(\.\w+)?\Z|\A(train|dev|val|valid|test)(\.[a-z]+)*\Z"
    r"|\.([ct]sv|jsonl?|parquet|arrow|xlsx|np[yz]|bin|safetensors|onnx|pb|index|gz|bz2|xz|zip)\Z",
    re.IGNORECASE,
)
_CLUTTER = re.compile(r"(\A|/)(\.[^/.]|thumbs\.db\Z|desktop\.ini\Z)", re.IGNORECASE)


class ClassFoldersReader(BinaryReader):
    """The folder's name is the label. Examples come in the order of their paths, however they were packed."""

    description = "a folder for each class"
    has_columns = False

    def recognise(self, file: InputFile) -> bool:
        if not isinstance(file.content, Bundle):
            return False
        self._bundle = file.content
        self._roots = class_roots(self._bundle.members, set().union(*file.precedent.classes.values()))
        return bool(self._roots)

    def records(self, file: InputFile) -> Iterator[Record]:
        bundle, root = self._bundle, self._root(file)
        names = file.label_and_text
        if names is None and (len(file.fields) > 1 or not all(field.is_text for field in file.fields.values())):
            raise UserError(
                f"{file.location} holds {self.description}, so it needs just two fields: a text and a label. To train "
                "a classifier on it, use +experiment=classify_w2v or +experiment=classify_hf."
            )
        texts = {}
        for name in self._examples(root, file):  # In the archive's own order, since a packed tar cannot go back.
            with bundle.open(name) as stream:
                texts[name] = "\n".join(decode_lines(stream, bundle.location_of(name), file.data.encoding))
        for name in sorted(texts, key=natural_order):
            label = PurePosixPath(name).parent.name
            values = ((key, texts[name] if field.is_text else label) for key, field in file.fields.items())
            yield Record(values, dict.fromkeys(file.fields, bundle.location_of(name)), 0)

    def _root(self, file: InputFile) -> PurePosixPath:
        if len(roots := self._roots) > 1:
            example = next((root for root in roots if "train" in root.name.lower()), roots[0])
            raise UserError(
                f"{file.location} holds {self.description} in each of {listing(roots)}. "
                f"Choose one, as in {self._bundle.location_of(str(example))}"
            )
        return roots[0]

    def _examples(self, root: PurePosixPath, file: InputFile) -> list[str]:
        """The files in the classes' folders. All that is left out, or that may be no class, is pointed out."""
        paths = {name: PurePosixPath(name) for name in self._bundle.members if not _CLUTTER.search(name)}
        examples = [name for name, path in paths.items() if _may_be_example(path) and path.parent.parent == root]
        if others := sorted(paths.keys() - examples):
            file.warn(
                f"{file.location}: skipped what is not a text directly in a class's folder: {listing(others, 3)}."
            )
        for field in file.fields.values():
            for name in {paths[name].parent.name for name in examples} if field.holds_classes else ():
                if _UNLABELLED.fullmatch(name) and not field.is_ignored(name):
                    file.warn(
                        f"{file.location}: the folder {name} is read as a class. If its texts have no labels, add "
                        f"{field.advice_to_ignore([name])}"
                    )
        return examples


def class_roots(names: Iterable[str], classes: Iterable[str] = ()) -> list[PurePosixPath]:
    """The folders that hold a folder for each class, going by the names of all files and any known classes."""
    folders: dict[PurePosixPath, Counter[str]] = defaultdict(Counter)
    for path in (PurePosixPath(name) for name in names if not _CLUTTER.search(name)):
        if _may_be_example(path):
            folders[path.parent.parent][path.parent.name] += 1
    known = set(classes)
    return sorted(
        root
        for root, counts in folders.items()
        if counts.keys() <= known or (counts.total() > len(counts) > 1 and not all(map(_SPLIT.fullmatch, counts)))
    )


def _may_be_example(path: PurePosixPath) -> bool:
    return bool(path.parent.name) and not _NO_EXAMPLE.search(path.name)
