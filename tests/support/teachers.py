"""A tiny encoder with random weights, saved as a Hugging Face model's folder."""

import string

import torch

from support.slot_models import travel

EXTRA_WORDS = "rome paris tokyo madrid berlin dublin vienna monday sunday travel go please rain"


def write_teacher(folder):
    import transformers

    words = sorted({word for each in travel() for word in each["text"].split()})
    characters = string.ascii_lowercase + string.digits
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    pieces = [*special, *words, *EXTRA_WORDS.split(), *characters, *(f"##{c}" for c in characters)]
    configuration = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=64,
        initializer_range=0.2,
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        transformers.BertModel(configuration).save_pretrained(folder)
    (folder / "vocab.txt").write_text("\n".join(pieces) + "\n")
    return folder
