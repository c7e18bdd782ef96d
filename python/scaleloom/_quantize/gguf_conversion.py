"""A model's names, settings and vocabulary, as llama.cpp reads them."""

from __future__ import annotations

import json
import pathlib
from typing import Any

import gguf
import numpy as np
import sentencepiece
import tokenizers
from numpy.typing import NDArray

from scaleloom._core import Error
from scaleloom._gguf_families import FAMILIES
from scaleloom._quantize.outputs import Source
from scaleloom._text import TextCodec
from scaleloom._transformers import import_transformers

_ARCHITECTURES = {"llama": "llama", "mistral": "llama", "qwen2": "qwen2", "qwen3": "qwen3"}
_ADVICE = "convert it to a GGUF file of floats with llama.cpp, and quantize that"
# A text that tells the known pre-tokenizers apart, by where they cut it.
_PROBE = (
    "They'll pay 1234567 or 12.5, DON'T you've think?!\n\n  x\t=y_1 /a/\n(`b`) camelCase \r\n "
    "na\u00efve e\u0301 \u4f60\u597d\u3067\u3059\u3002 \ud55c\uae00 \U0001f600 a.b|c $5+ ...\n  "
)


class FromGguf:
    """Keeps everything but the types of the tensors."""

    def __init__(self, source: Source) -> None:
        self._reader = gguf.GGUFReader(source.path)
        self.architecture = str(self._reader.fields["general.architecture"].contents())
        wide = gguf.GGMLQuantizationType.F32
        self._narrow = {each.name for each in self._reader.tensors if each.tensor_type != wide}

    def rename(self, name: str) -> str:
        return name

    def reorder(self, name: str, rows: NDArray[Any]) -> NDArray[Any]:
        return rows

    def may_narrow(self, name: str) -> bool:
        return name in self._narrow

    def describe(self, writer: gguf.GGUFWriter) -> None:
        own = ("architecture", "alignment", "file_type", "quantization_version")
        for key, field in self._reader.fields.items():
            if not key.startswith(("GGUF.", "split.", *(f"general.{name}" for name in own))):
                writer.add_key_value(key, field.contents(), field.types[0], *field.types[1:2])


def _name_pre_tokenizer(tokenizer: Any) -> str:
    """GGUF stores only a pre-tokenizer's name, so find one that cuts text in the same places."""
    splitters: Any = tokenizers.pre_tokenizers

    def cut(splitter: Any) -> list[Any]:
        return [span for _, span in splitter.pre_tokenize_str(_PROBE)]

    for name, family in FAMILIES.items():
        splits = [splitters.Split(tokenizers.Regex(split), "isolated") for split in family.splits]
        if (
            family.is_byte_level
            and family.takes_whole_words == tokenizer.model.ignore_merges
            and cut(splitters.Sequence(splits)) == cut(tokenizer.pre_tokenizer)
        ):
            return name
    raise Error(f"GGUF has no name for the model's pre-tokenizer; {_ADVICE}")


class FromFolder:
    """For the dense families whose tensors llama.cpp takes one for one."""

    def __init__(self, source: Source, text_path: pathlib.Path) -> None:
        self._source = source
        self._folder = source.path if source.path.is_dir() else source.path.parent
        self._text_path = text_path
        try:
            config = import_transformers().AutoConfig.from_pretrained(self._folder)
        except (OSError, ValueError) as error:
            raise Error(f"cannot read the config in '{self._folder}': {error}") from None
        self._config, self._rope = config, getattr(config, "rope_parameters", None) or {}
        if config.model_type not in _ARCHITECTURES:
            raise Error(f"cannot write a folder of '{config.model_type}' as GGUF; {_ADVICE}")
        if (kind := self._rope.get("rope_type")) not in ("default", "linear", "llama3"):
            raise Error(f"cannot write RoPE of the type '{kind}' as GGUF; {_ADVICE}")
        if (getattr(config, "sliding_window", None) or 2**62) < config.max_position_embeddings:
            raise Error(f"GGUF has no sliding window for '{config.model_type}'")
        self.architecture = _ARCHITECTURES[config.model_type]
        self._size = (
            getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        )
        self._names = gguf.get_tensor_name_map(
            gguf.MODEL_ARCH[self.architecture.upper()], config.num_hidden_layers
        )

    def rename(self, name: str) -> str:
        """Empty for what GGUF leaves out."""
        if name.endswith("inv_freq"):
            return ""
        if (found := self._names.get_name(name, [".weight", ".bias"])) is None:
            raise Error(f"GGUF has no name for '{name}'; {_ADVICE}")
        return found

    def reorder(self, name: str, rows: NDArray[Any]) -> NDArray[Any]:
        """Llama's RoPE pairs neighbouring rows in GGUF, and a head's two halves in transformers."""
        if self.architecture != "llama" or not (".q_proj." in name or ".k_proj." in name):
            return rows
        halves = rows.reshape(-1, 2, self._size // 2, *rows.shape[1:])
        return halves.swapaxes(1, 2).reshape(rows.shape)

    def may_narrow(self, name: str) -> bool:
        return len(self._source.shapes[name]) > 1

    def describe(self, writer: gguf.GGUFWriter) -> None:
        config, rope = self._config, self._rope
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_key_length(self._size)
        writer.add_value_length(self._size)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(rope["rope_theta"])
        if rope["rope_type"] == "linear":
            writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
            writer.add_rope_scaling_factor(rope["factor"])
        if rope["rope_type"] == "llama3":
            # GGUF stores a divisor for each frequency, set by its turns in the original context.
            frequencies = rope["rope_theta"] ** -(np.arange(0, self._size, 2) / self._size)
            turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
            ends = [rope["low_freq_factor"], rope["high_freq_factor"]]
            divisors = 1 / np.interp(turns, ends, [1 / rope["factor"], 1])
            writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))
        self._describe_vocabulary(writer)

    def _describe_vocabulary(self, writer: gguf.GGUFWriter) -> None:
        codec, count, kinds = (
            TextCodec.read(self._text_path),
            self._config.vocab_size,
            gguf.TokenType,
        )
        tokenizer, folder = codec.tokenizer, self._text_path
        added = tokenizer.get_added_tokens_decoder()
        tokens = [tokenizer.id_to_token(index) for index in range(count)]
        types = [kinds.UNUSED if token is None else kinds.NORMAL for token in tokens]
        for index in added.keys() & range(count):
            types[index] = kinds.CONTROL if added[index].special else kinds.USER_DEFINED
        described = json.loads(tokenizer.to_str())
        if (pieces := (folder if folder.is_dir() else folder.parent) / "tokenizer.model").exists():
            model = sentencepiece.SentencePieceProcessor(model_file=str(pieces))
            own = range(min(count, model.vocab_size()))
            for index in filter(model.is_byte, own):
                types[index] = kinds.BYTE
            types[model.unk_id()] = kinds.UNKNOWN
            writer.add_tokenizer_model("llama")
            writer.add_token_scores([*map(model.get_score, own), *[-1000.0] * (count - len(own))])
            writer.add_add_space_prefix(model.normalize("a") != "a")
        elif described["model"]["type"] == "BPE" and "ByteLevel" in str(described["decoder"]):
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(_name_pre_tokenizer(tokenizer))
            writer.add_token_merges([" ".join(pair) for pair in described["model"]["merges"]])
        else:
            raise Error(f"the tokenizer is neither SentencePiece nor BPE on bytes; {_ADVICE}")
        writer.add_token_list([token or f"[PAD{index}]" for index, token in enumerate(tokens)])
        writer.add_token_types(types)
        ids = {role: tokenizer.token_to_id(token) for role, token in codec.special_tokens.items()}
        for role in ("bos", "eos", "unk", "pad"):
            if (index := ids.get(f"{role}_token")) is not None:
                getattr(writer, f"add_{role}_token_id")(index)
        writer.add_add_bos_token(codec.encode("a")[0] == ids.get("bos_token"))
        if codec.chat_template:
            writer.add_chat_template(codec.chat_template)
