"""A pretrained transformer that reads a slot model's words.

Only JSON, text and safetensors files are opened, and only code of the transformers library runs.
"""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recurra.errors import RecurraError, needing
from recurra.text.tokens import is_unspaced
from recurra.text.vectors import hugging_face

Phrases = Sequence[Sequence[str]]

_EXAMPLES = "intfloat/e5-small-v2, or google-bert/bert-base-chinese for Chinese"
_WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
# These keys of a configuration choose code or other files to load.
_IGNORED_KEYS = ("_", "attn_implementation", "experts_impl", "auto_map", "transformers_weights")
_MOST_PIECES, _MOST_PIECES_A_WORD = 256, 8
# A teacher that cannot spell this share of the examples' words is for another language.
_MOST_UNKNOWN = 0.25


class TeacherError(RecurraError):
    """A teacher is missing, or cannot teach this data."""


class Encoder(nn.Module):
    """The transformer in `folder`, with its table of tokens frozen. `name` is for messages."""

    def __init__(self, name: str, folder: Path) -> None:
        super().__init__()
        self.name, self.folder = name, folder
        with needing("teacher", "A teacher"), _loading(name):
            self.model, tokenizer = _load(name, folder)
            self._tokenizer = tokenizer.backend_tokenizer
            self._tokenizer.no_padding()
            self._tokenizer.no_truncation()
            self._unknown, self._padding = tokenizer.unk_token_id, tokenizer.pad_token_id or 0
            sample = self._tokenizer.encode("a")
            first, count = sample.sequence_ids.index(0), sample.sequence_ids.count(0)
            self._before, self._after = sample.ids[:first], sample.ids[first + count :]
            self._blank = self._tokenizer.token_to_id("▁")
            self.table: Tensor = self.model.get_input_embeddings().weight.requires_grad_(False)
            for part, module in self.model.named_modules():
                # Dropping attention weights is slow on a CPU, and gains nothing in so few steps.
                if isinstance(module, nn.Dropout) and part.endswith("attention.self.dropout"):
                    module.p = 0.0
            self.vocabulary_size: int = self._tokenizer.get_vocab_size()
            if self.vocabulary_size > len(self.table):
                raise ValueError("the tokenizer has more pieces than the weights")
            # RoBERTa's positions begin at 2.
            positions = getattr(self.model.config, "max_position_embeddings", _MOST_PIECES) - 2
            self._room = min(positions, _MOST_PIECES) - len(self._before) - len(self._after)
            self._spelt: dict[str, list[int]] = {}
            self.width: int = self([["a"]])[1].shape[1]

    def pieces(self, word: str) -> list[int]:
        """At least one piece. A word is spelt by itself, so no piece spans two."""
        if word not in self._spelt:
            text = word if is_unspaced(word) else f" {word}"
            ids = self._tokenizer.encode(text, add_special_tokens=False).ids
            own = [each for each in ids if each != self._blank][:_MOST_PIECES_A_WORD]
            self._spelt[word] = own or [self._unknown or self._padding]
        return self._spelt[word]

    def words(self) -> list[str]:
        """The text of each piece that is a word by itself, in the order of the vocabulary."""
        texts = self._tokenizer.decode_batch([[n] for n in range(self.vocabulary_size)])
        found = enumerate(map(str.strip, texts))
        return [w for n, w in found if w.isalnum() and self.pieces(w) == [n]]

    def length(self, words: Sequence[str]) -> int:
        """The pieces of a sentence, with those that mark its ends."""
        return len(self._before) + sum(len(self.pieces(w)) for w in words) + len(self._after)

    def fits(self, words: Sequence[str]) -> bool:
        return sum(len(self.pieces(word)) for word in words) <= self._room

    def check_language(self, counts: Counter[str]) -> None:
        """Refuse words that it does not know, or can only spell byte by byte."""
        unknown = sum(
            count
            for word, count in counts.items()
            if word.isalpha()
            and (self._unknown in (own := self.pieces(word)) or len(own) > len(word))
        )
        if unknown > _MOST_UNKNOWN * counts.total():
            raise TeacherError(
                f"{self.name} cannot read {unknown / counts.total():.0%} of the examples' tokens. "
                f"Choose a teacher for their language, such as {_EXAMPLES}."
            )

    def forward(self, phrases: Phrases) -> tuple[Tensor, Tensor]:
        """The states `[words, width]` of first pieces, and their means `[sentences, width]`."""
        rows, owners, places = [], [], []
        for number, words in enumerate(phrases):
            row = list(self._before)
            for word in words:
                owners.append(number)
                places.append(len(row))
                row += self.pieces(word)
            rows.append(row + self._after)
        lengths = np.array(list(map(len, rows)))
        present = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(present.shape, self._padding)
        padded[present] = np.concatenate(rows)
        ids, mask = (torch.from_numpy(each).to(self.table.device) for each in (padded, present))
        states = self.model(input_ids=ids, attention_mask=mask.long()).last_hidden_state.float()
        means = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return states[owners, places], means

    def read_alone(self, rows: Tensor) -> Tensor:
        """`[rows, width]`: the mean state of a one-piece sentence, from the piece's row."""
        before, after = (
            self.table[ids].expand(len(rows), -1, -1) for ids in (self._before, self._after)
        )
        embedded = torch.cat([before, rows.to(self.table)[:, None], after], 1)
        means: Tensor = self.model(inputs_embeds=embedded).last_hidden_state.float().mean(1)
        return means


def locate(source: str | os.PathLike[str]) -> Path:
    """A teacher's folder. Only a string that reads as `OWNER/MODEL` leads to a download."""
    name = os.fspath(source)
    if name and Path(name).is_dir():
        folder = Path(name)
    elif isinstance(source, str) and hugging_face.is_model_name(source):
        with needing("teacher", "A teacher"):
            folder = _download(source)
    else:
        raise TeacherError(
            f"There is no folder {name!r}. Give the teacher's folder, or its Hugging Face name "
            f"with the owner, such as {_EXAMPLES}."
        )
    _configuration(name, folder / "config.json")
    if not any((folder / file).is_file() for file in (_WEIGHTS, _SHARDS)):
        raise TeacherError(
            f"{name}: expected weights in {_WEIGHTS}. Weights in pytorch_model.bin are never "
            "loaded, since a pickle can run code; save the model as safetensors."
        )
    if not any((folder / file).is_file() for file in ("tokenizer.json", "vocab.txt")):
        raise TeacherError(
            f"{name}: expected a teacher with tokenizer.json or vocab.txt, but it has neither. "
            "Save its tokenizer beside it."
        )
    return folder


def _download(name: str) -> Path:
    import transformers  # noqa: F401 - Without it, the download would be in vain.

    configuration = hugging_face.download(name, "config.json")
    _configuration(name, configuration)  # before the weights, which may be gigabytes
    assert configuration
    hugging_face.download(name, "tokenizer_config.json")
    if not hugging_face.download(name, "tokenizer.json"):
        hugging_face.download(name, "vocab.txt")
    if not hugging_face.download(name, _WEIGHTS) and (
        index := hugging_face.download(name, _SHARDS)
    ):
        with _loading(name):
            for shard in _shards(index):
                hugging_face.download(name, shard)
    return configuration.parent


def _shards(index: Path) -> set[str]:
    shards = set(json.loads(index.read_bytes())["weight_map"].values())
    if not all(shard == Path(shard).name and shard.endswith(".safetensors") for shard in shards):
        raise ValueError("a part of the weights is not a safetensors file beside the others")
    return shards


def _configuration(name: str, path: Path | None) -> Any:
    """The configuration of an encoder that transformers has the code for."""
    if not (path and path.is_file()):
        raise TeacherError(
            f"{name}: expected a transformer with a config.json, such as {_EXAMPLES}."
        )
    with needing("teacher", "A teacher"), _loading(name):
        from transformers import AutoConfig
        from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

        given = json.loads(path.read_bytes())
        kind = given.get("model_type")
        if kind in MODEL_FOR_MASKED_LM_MAPPING_NAMES and "quantization_config" not in given:
            kept = {key: value for key, value in given.items() if not key.startswith(_IGNORED_KEYS)}
            found = AutoConfig.for_model(**kept)
            if not (found.is_encoder_decoder or getattr(found, "is_decoder", False)):
                return found
    raise TeacherError(
        f"{name}: expected an unquantised text encoder that the transformers library has the code "
        f"for, as it has for BERT, but its type is {str(kind)[:40]!r}. Use one such as {_EXAMPLES}."
    )


def _load(name: str, folder: Path) -> tuple[Any, Any]:
    from transformers import MODEL_MAPPING, AutoTokenizer

    configuration = _configuration(name, folder / "config.json")
    if not (folder / _WEIGHTS).is_file():
        _shards(folder / _SHARDS)
    if (folder / "adapter_config.json").exists():
        raise ValueError("it has an adapter, which must be merged into the weights")
    architecture: Any = MODEL_MAPPING[type(configuration)]
    model, found = architecture.from_pretrained(
        folder,
        config=configuration,
        dtype=torch.float32,
        # On a CPU, the backward pass of fused attention is slower in bfloat16 than all the rest.
        attn_implementation="eager",
        use_safetensors=True,
        local_files_only=True,
        output_loading_info=True,
    )
    if missing := sorted(key for key in found["missing_keys"] if "pooler" not in key):
        raise ValueError(f"the weights lack {missing[0]}")
    if getattr(model, "pooler", None) is not None:
        model.pooler.requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(
        folder, config=configuration, local_files_only=True, trust_remote_code=False
    )
    return model.eval(), tokenizer


@contextmanager
def _loading(name: str) -> Iterator[None]:
    """Silence the library's reports, and turn its errors into one that names the teacher."""
    from transformers.utils import logging

    verbosity, had_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except RecurraError:
        raise
    except Exception as error:  # The errors of its readers have no base in common.
        reason = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise TeacherError(
            f"{name}: cannot be loaded as a teacher ({reason}). Download or save the model again, "
            f"or use one such as {_EXAMPLES}."
        ) from None
    finally:
        logging.set_verbosity(verbosity)
        if had_bar:
            logging.enable_progress_bar()
