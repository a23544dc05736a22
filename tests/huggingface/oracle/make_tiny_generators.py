"""Makes a tiny random model of each family that writes text, and records what transformers gives for it.

.venv-oracle/bin/python tests/huggingface/oracle/make_tiny_generators.py
"""

import io
import json
import shutil
from itertools import permutations
from pathlib import Path
from string import ascii_lowercase
from tempfile import TemporaryDirectory

import numpy as np
import sentencepiece
import torch
import transformers
from generator_reference import gradients, load, outputs
from make_tiny_models import FIXTURES, WORDS, byte_pairs, numbered, write_json

STACKS = {
    "d_model": 16,
    "encoder_layers": 1,
    "encoder_attention_heads": 2,
    "encoder_ffn_dim": 24,
    "decoder_layers": 2,
    "decoder_attention_heads": 4,
    "decoder_ffn_dim": 12,
    "max_position_embeddings": 48,
}


def t5(**settings):
    """Its table is longer than its vocabulary, and its heads together are narrower than the model."""
    pieces = [*(f"▁{word}" for word in WORDS), "▁", *ascii_lowercase, *".:"]
    vocab = [(token, 0.0) for token in ("<pad>", "</s>", "<unk>")]
    vocab += [(piece, -2 - rank / 16) for rank, piece in enumerate(pieces)]
    sizes = {"d_model": 16, "num_heads": 2, "d_kv": 6, "d_ff": 24, "num_layers": 2, "decoder_start_token_id": 0}
    config = transformers.T5Config(vocab_size=len(vocab) + 3, **sizes | settings)
    tokenizer = transformers.T5Tokenizer(vocab, extra_ids=0, model_max_length=200)
    return transformers.T5ForConditionalGeneration(config), tokenizer


def flan_t5():
    model, tokenizer = t5(feed_forward_proj="gated-gelu", tie_word_embeddings=False, num_decoder_layers=1)
    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.clone())
    return model, tokenizer


def bart():
    """With the kinds of generation setting that bart-large-cnn has."""
    vocab, merges = byte_pairs(before=["<s>", "<pad>", "</s>", "<unk>"], after=["<mask>"])
    model = transformers.BartForConditionalGeneration(transformers.BartConfig(vocab_size=len(vocab), **STACKS))
    model.generation_config.update(
        forced_bos_token_id=0, num_beams=3, length_penalty=2.0, min_length=6, max_length=14, no_repeat_ngram_size=2
    )
    return model, transformers.BartTokenizer(vocab, merges, model_max_length=48)


def marian(scratch):
    """The two languages split the same word differently. Padding is the last id, and starts the decoder."""
    pieces = []
    for name, words in {"source": WORDS, "target": [word[::-1] for word in WORDS] + WORDS[:3]}.items():
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=(" ".join(three) + "." for three in permutations(words, 3)),
            model_writer=model,
            vocab_size=30,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            minloglevel=2,
        )
        (scratch / f"{name}.spm").write_bytes(model.getvalue())
        processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
        pieces += [processor.id_to_piece(row) for row in range(3, len(processor))]
    write_json(scratch / "vocab.json", vocab := numbered(["</s>", "<unk>", ">>de<<", *pieces, "<pad>"]))
    pad = vocab["<pad>"]
    ids = {"pad_token_id": pad, "decoder_start_token_id": pad, "eos_token_id": 0, "forced_eos_token_id": 0}
    settings = {"activation_function": "swish", "scale_embedding": True}
    model = transformers.MarianMTModel(transformers.MarianConfig(vocab_size=len(vocab), **STACKS | ids | settings))
    model.generation_config.update(bad_words_ids=[[pad]], max_length=14)
    files = (str(scratch / name) for name in ("source.spm", "target.spm", "vocab.json"))
    return model, transformers.MarianTokenizer(*files, model_max_length=48)


def gpt2():
    vocab, merges = byte_pairs(after=["<|endoftext|>"])
    ids = dict.fromkeys(("bos_token_id", "eos_token_id"), len(vocab) - 1)
    config = transformers.GPT2Config(vocab_size=len(vocab), n_embd=16, n_head=2, n_layer=2, n_positions=48, **ids)
    return transformers.GPT2LMHeadModel(config), transformers.GPT2Tokenizer(vocab, merges, model_max_length=48)


@torch.no_grad()
def randomise(model):
    """Leaves no zeros and ones, and lets the layers outweigh the table, so that answers differ and do not stutter."""
    for name, tensor in model.named_parameters():
        if tensor.requires_grad and tensor.ndim == 2:
            tensor.normal_(0, 1 if "relative" in name else 0.3 if len(tensor) > 64 else 0.4)
        elif tensor.requires_grad:
            tensor.normal_(1 if name.endswith("weight") else 0, 0.2)
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias.normal_(0, 0.2)[0, model.config.eos_token_id] = 1.5


def main():
    inputs = json.loads((FIXTURES / "expected" / "translations.json").read_bytes())
    with TemporaryDirectory() as scratch:
        families = {"t5": t5(), "flan-t5": flan_t5(), "bart": bart(), "marian": marian(Path(scratch)), "gpt2": gpt2()}
        for seed, (family, (model, tokenizer)) in enumerate(families.items()):
            shutil.rmtree(FIXTURES / family, ignore_errors=True)
            torch.manual_seed(seed)
            randomise(model)
            model.save_pretrained(FIXTURES / family)
            tokenizer.save_pretrained(FIXTURES / family)
            saved = load(FIXTURES / family)
            arrays = outputs(*saved, inputs) | gradients(*saved, inputs)
            np.savez_compressed(FIXTURES / "expected" / f"{family}.npz", **arrays)


if __name__ == "__main__":
    main()
