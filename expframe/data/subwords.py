"""SentencePiece subwords. A corpus stays in words, and each different word is split once."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from expframe.core.errors import UserError

WORD_START = "▁"
DEFAULT_SIZE = 8000


@dataclass(frozen=True)
class Subwords:
    model: bytes
    """The content of a SentencePiece .model file."""

    @classmethod
    def learn(cls, counts: Mapping[str, int], size: int, specials: Mapping[str, str], key: str) -> "Subwords":
        """Byte-pair encoding over these words, with at most `size` pieces after the special ones."""
        import sentencepiece

        roles = {f"{role}_id": row for row, role in enumerate(specials)}
        roles_and_pieces: dict[str, Any] = roles | {f"{role}_piece": token for role, token in specials.items()}
        model = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(f"{word}\t{count}" for word, count in sorted(counts.items())),
                input_format="tsv",
                model_writer=model,
                model_type="bpe",
                vocab_size=size + len(specials),
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",
                minloglevel=2,
                **roles_and_pieces,
            )
        except (RuntimeError, ValueError) as error:
            characters = len({WORD_START, *"".join(counts)})
            cause = f"the text has {characters:,} different characters" if characters > size else error
            raise UserError(f"{key}: {size:,} subwords cannot be learned: {cause}.") from error
        return cls(model.getvalue())

    @property
    def pieces(self) -> list[str]:
        """In row order."""
        return self._processor.id_to_piece(list(range(len(self._processor))))

    def split(self, words: Sequence[str]) -> list[list[int]]:
        """The rows of each word's pieces."""
        return self._processor.encode(list(words)) if words else []

    @cached_property
    def _processor(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_proto=self.model)


def join(pieces: Sequence[str]) -> str:
    return " ".join("".join(pieces).replace(WORD_START, " ").split())
