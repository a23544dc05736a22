"""Marian's tokenizer as a tokenizer.json. It comes as a SentencePiece model for each language, and a table of ids."""

import json
from typing import Any

from expframe.huggingface.model_files import ModelFiles

SOURCE, TARGET, IDS = MARIAN_FILES = "source.spm", "target.spm", "vocab.json"

_END, _UNKNOWN, _PADDING = "</s>", "<unk>", "<pad>"
# Below any piece's score, for each character of a piece that only the other language has.
_FOREIGN = -100.0


def marian_tokenizer(files: ModelFiles, is_target: bool) -> Any:
    """Splits as one language's model does, and gives the ids that both languages share."""
    from sentencepiece import sentencepiece_model_pb2 as protos
    from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

    name = TARGET if is_target else SOURCE
    with files.explaining_damage(name, Exception):  # Protobuf's errors have no narrower class in common.
        own = protos.ModelProto.FromString(files.require(name).read_bytes())
        if own.trainer_spec.model_type != own.trainer_spec.UNIGRAM:
            raise ValueError("it is no unigram model")
    scores = {piece.piece: piece.score for piece in own.pieces}
    with files.explaining_damage(IDS, Exception):
        ids = json.loads(files.require(IDS).read_bytes())
        if sorted(ids.values()) != list(range(len(ids))):
            raise ValueError("its ids have gaps")
        pieces = [(piece, scores.get(piece, _FOREIGN * len(piece))) for piece in sorted(ids, key=ids.get)]
        tokenizer = Tokenizer(models.Unigram(pieces, ids[_UNKNOWN], False))
        tokenizer.post_processor = processors.TemplateProcessing(f"$A {_END}", f"$A $B {_END}", [(_END, ids[_END])])
        rules = own.normalizer_spec.precompiled_charsmap
        spaces = normalizers.Strip(), normalizers.Replace(Regex(" {2,}"), " ")
        tokenizer.normalizer = normalizers.Sequence([*([normalizers.Precompiled(rules)] if rules else []), *spaces])
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    # A multilingual model is told its target language by a code such as >>de<<.
    codes = [piece for piece in ids if piece.startswith(">>") and piece.endswith("<<")]
    tokenizer.add_special_tokens([AddedToken(token) for token in (_END, _UNKNOWN, _PADDING, *codes) if token in ids])
    return tokenizer
