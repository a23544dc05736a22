"""Makes a tiny random model of each family in tests/fixtures/huggingface. Run record_tiny_models.py after it.

.venv-oracle/bin/python tests/huggingface/oracle/make_tiny_models.py
"""

import json
import shutil
from pathlib import Path
from string import ascii_lowercase, digits
from tempfile import TemporaryDirectory

import tokenizers
import torch
import transformers
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

FIXTURES = Path(__file__).parents[2] / "fixtures" / "huggingface"
WORDS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen"]
SIGNS = [*digits, *".,?!'-", "猫", "犬"]
SIZES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "intermediate_size": 24}
OLD_MODES = ("cls_token", "mean_tokens", "max_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")
ROBERTA = SIZES | {"max_position_embeddings": 66, "type_vocab_size": 1, "layer_norm_eps": 1e-5}


def numbered(tokens):
    return {token: number for number, token in enumerate(dict.fromkeys(tokens))}


def word_pieces(*special):
    return numbered([*special, *WORDS, *ascii_lowercase, *SIGNS, *(f"##{sign}" for sign in ascii_lowercase + digits)])


def byte_pairs(before=(), after=()):
    """A byte-level vocabulary and its merges, in which each word is one token with or without a space before it."""
    merges = [(word[:end], word[end]) for word in WORDS for end in (1, 2)] + [("Ġ", word) for word in WORDS]
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    return numbered([*before, *alphabet, *map("".join, merges), *after]), merges


def bert():
    """Bare, with a pooler, as all-MiniLM-L6-v2 is."""
    vocab = word_pieces("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
    config = transformers.BertConfig(vocab_size=len(vocab), max_position_embeddings=64, **SIZES)
    return transformers.BertModel(config), transformers.BertTokenizer(vocab, model_max_length=64)


def distilbert():
    vocab = word_pieces("[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]")
    config = transformers.DistilBertConfig(
        vocab_size=len(vocab), max_position_embeddings=64, dim=16, n_heads=2, n_layers=2, hidden_dim=24
    )
    return transformers.DistilBertForMaskedLM(config), transformers.DistilBertTokenizer(vocab, model_max_length=64)


def roberta():
    vocab, merges = byte_pairs(before=["<s>", "<pad>", "</s>", "<unk>"], after=["<mask>"])
    config = transformers.RobertaConfig(vocab_size=len(vocab), **ROBERTA)
    return transformers.RobertaForMaskedLM(config), transformers.RobertaTokenizer(vocab, merges, model_max_length=64)


def xlm_roberta():
    """With a trained classifier, and a table that is longer than the vocabulary."""
    pieces = [*(f"▁{word}" for word in WORDS), "▁", *ascii_lowercase, *SIGNS, "é", "ü"]
    vocab = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    vocab += [(piece, -2 - rank / 16) for rank, piece in enumerate(pieces)] + [("<mask>", 0.0)]
    config = transformers.XLMRobertaConfig(vocab_size=len(vocab) + 5, num_labels=3, **ROBERTA)
    tokenizer = transformers.XLMRobertaTokenizer(vocab, model_max_length=64)
    return transformers.XLMRobertaForSequenceClassification(config), tokenizer


def mpnet():
    """Bare, and long enough for distances beyond 128, which all share the last bucket."""
    vocab = word_pieces("<s>", "<pad>", "</s>", "<unk>", "[UNK]", "<mask>")
    config = transformers.MPNetConfig(vocab_size=len(vocab), max_position_embeddings=138, layer_norm_eps=1e-5, **SIZES)
    return transformers.MPNetModel(config), transformers.MPNetTokenizer(vocab, model_max_length=136)


def modernbert():
    """Layers 0 and 3 are global. The special tokens come last, so that id 0 is an ordinary one."""
    special = {f"{name}_token": f"[{name.upper()}]" for name in ("unk", "cls", "sep", "pad", "mask")}
    vocab, merges = byte_pairs(after=special.values())
    cls, sep, pad = vocab["[CLS]"], vocab["[SEP]"], vocab["[PAD]"]
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocab, merges))
    backend.normalizer = tokenizers.normalizers.NFC()
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:0 [SEP]:0", [("[CLS]", cls), ("[SEP]", sep)]
    )
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, model_max_length=64, model_input_names=["input_ids", "attention_mask"], **special
    )
    config = transformers.ModernBertConfig(
        **SIZES | {"num_hidden_layers": 4, "intermediate_size": 12},
        vocab_size=len(vocab),
        max_position_embeddings=64,
        local_attention=8,
        global_rope_theta=1000.0,
        local_rope_theta=50.0,
        pad_token_id=pad,
        bos_token_id=cls,
        cls_token_id=cls,
        eos_token_id=sep,
        sep_token_id=sep,
    )
    return transformers.ModernBertForMaskedLM(config), tokenizer


FAMILIES = {
    "bert": bert,
    "distilbert": distilbert,
    "roberta": roberta,
    "xlm-roberta": xlm_roberta,
    "mpnet": mpnet,
    "modernbert": modernbert,
}


@torch.no_grad()
def randomise(model):
    """Leaves no zeros and ones, which would hide a tensor that is skipped or swapped."""
    for name, tensor in model.named_parameters():
        if "relative_attention_bias" in name:
            tensor.normal_(0, 1)
        elif name.endswith("_embeddings.weight"):
            # Small, so that the first norm's epsilon matters.
            tensor.normal_(0, 0.1 if "word_" in name or "tok_" in name else 0.04)
        elif tensor.ndim == 2:
            tensor.normal_(0, tensor.shape[1] ** -0.5)
        else:
            tensor.normal_(1 if name.endswith("weight") else 0, 0.2)


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")


def list_modules(*kinds):
    """The content of a modules.json: the transformer, and then these."""
    return [
        {
            "idx": place,
            "name": str(place),
            "path": f"{place}_{kind}" if place else "",
            "type": f"sentence_transformers.models.{kind}",
        }
        for place, kind in enumerate(["Transformer", *kinds])
    ]


def old_pooling(*modes):
    return {"word_embedding_dimension": 16} | {f"pooling_mode_{mode}": mode in modes for mode in OLD_MODES}


def add_sentence_modules(folder):
    """As in all-MiniLM-L6-v2: a mean, a norm, a lower length limit, and a tokenizer.json that pads and cuts."""
    write_json(folder / "modules.json", list_modules("Pooling", "Normalize"))
    write_json(folder / "1_Pooling" / "config.json", old_pooling("mean_tokens"))
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 48, "do_lower_case": False})
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(length=20)
    tokenizer.enable_truncation(20)
    tokenizer.save(str(folder / "tokenizer.json"))


def save_modules(folder, *chain):
    """Keeps the files in which sentence-transformers describes these modules today."""
    randomise(torch.nn.Sequential(*chain))
    with TemporaryDirectory() as scratch:
        model = SentenceTransformer(modules=[modules.Transformer(str(FIXTURES / "bert")), *chain])
        model.save(scratch, create_model_card=False)
        shutil.copytree(scratch, folder)
    for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
        (folder / name).unlink()


def make_poolings(root):
    """Other ways to a sentence vector. Each folder is laid over a copy of `bert`."""
    shutil.rmtree(root, ignore_errors=True)
    for name, modes in {"old_cls": ["cls_token"], "old_all": OLD_MODES}.items():
        write_json(root / name / "modules.json", list_modules("Pooling"))
        write_json(root / name / "1_Pooling" / "config.json", old_pooling(*modes))
    several = ["lasttoken", "weightedmean", "cls", "mean_sqrt_len_tokens", "mean", "max"]
    save_modules(root / "new_all", modules.Pooling(16, several))
    save_modules(
        root / "new_dense",
        modules.Pooling(16, "max"),
        modules.Dense(16, 6),
        modules.Dense(6, 4, bias=False, activation_function=torch.nn.Identity()),
        modules.Normalize(),
    )


def main():
    for seed, (family, make) in enumerate(FAMILIES.items()):
        shutil.rmtree(FIXTURES / family, ignore_errors=True)
        model, tokenizer = make()
        torch.manual_seed(seed)
        randomise(model)
        model.save_pretrained(FIXTURES / family)
        tokenizer.save_pretrained(FIXTURES / family)
    add_sentence_modules(FIXTURES / "bert")
    make_poolings(FIXTURES / "poolings")


if __name__ == "__main__":
    main()
