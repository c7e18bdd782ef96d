"""Translates a GGUF file's vocabulary for the `tokenizers` package, following llama.cpp."""

import warnings
from typing import Any

from scaleloom._core import Error
from scaleloom._gguf_families import FAMILIES, Family

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_SPACE = "\u2581"
_SENTENCEPIECE = Family((), adds_bos=True, is_byte_level=False)

# The names that templates use, and GGUF's keys for them.
_ROLES = {f"{role}_token": f"{role}_token_id" for role in ("bos", "eos", "eot", "eom", "mask")} | {
    "unk_token": "unknown_token_id",
    "pad_token": "padding_token_id",
    "sep_token": "seperator_token_id",  # GGUF's own spelling.
}
_END_KEYS = [f"{role}_token_id" for role in ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")]
# These end a reply whether or not a key names them.
_END_NAMES = {
    *("</s>", "<eos>", "[EOS]", "<|endoftext|>", "<|end_of_text|>"),
    *("<|im_end|>", "<|ifm|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "[e~["),
    *("<end_of_turn>", "<end_of_utterance>", "<turn|>", "<EOT>", "_<EOT>", "[EOT]"),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<|tool_response>"),
    "<\uff5cend\u2581of\u2581sentence\uff5c>",
}
# These end a reply only if the file lacks their key.
_END_DEFAULTS = {
    "fim_pad_token_id": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep_token_id": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep_token_id": ("<|file_sep|>", "<|plamo:file_separator|>"),
}


class GgufVocabulary:
    def __init__(self, metadata: dict[str, Any]) -> None:
        keys = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
        if keys.get("model") == "llama":
            keys = {"unknown_token_id": 0, "bos_token_id": 1, "eos_token_id": 2} | keys
        self._keys = keys
        self._tokens: list[str] = self._get_list("tokens", str)
        self._ids = {token: index for index, token in enumerate(self._tokens)}

    def _get_list(self, key: str, kind: Any) -> list[Any]:
        values = self._keys.get(key, [])
        if not isinstance(values, list) or not all(isinstance(item, kind) for item in values):
            raise Error(f"the file's 'tokenizer.ggml.{key}' has the wrong type; pass --tokenizer")
        return values

    def _get_column(self, key: str, kind: Any, default: Any) -> list[Any]:
        values = self._get_list(key, kind) or [default] * len(self._tokens)
        if len(values) < len(self._tokens):
            raise Error(f"the file's 'tokenizer.ggml.{key}' is too short; pass --tokenizer")
        return values[: len(self._tokens)]

    def _get_id(self, key: str) -> int | None:
        index = self._keys.get(key)
        return index if isinstance(index, int) and 0 <= index < len(self._tokens) else None

    def _get_family(self) -> Family:
        kind = self._keys.get("model")
        if kind == "llama" and self._tokens:
            return _SENTENCEPIECE
        if kind not in ("gpt2", "gemma4") or not self._tokens or "merges" not in self._keys:
            raise Error(
                f"the file has no usable vocabulary (its tokenizer is '{kind}'); pass --tokenizer"
            )
        name = kind if kind == "gemma4" else str(self._keys.get("pre") or "default")
        if name not in FAMILIES:
            raise Error(f"the pre-tokenizer '{name}' is not supported; pass --tokenizer")
        return FAMILIES[name]

    def _find_named_ends(self) -> set[int]:
        names = _END_NAMES & self._ids.keys()
        # If tool calls have their own end token, `<|end|>` only separates a reply's messages.
        if names & {"<|call|>", "<|calls|>"} and names & {"<|return|>", "<|flush|>"}:
            names.discard("<|end|>")
        # In these vocabularies, `</s>` is the HTML tag.
        if self._ids.keys() & {"<|tool_response>", "<|plamo:eos|>"}:
            names.discard("</s>")
        for key, defaults in _END_DEFAULTS.items():
            if self._get_id(key) is None:
                names |= self._ids.keys() & defaults
        return {self._ids[name] for name in names}

    def get_stop_tokens(self) -> set[int]:
        keyed = {index for key in _END_KEYS if (index := self._get_id(key)) is not None}
        return keyed | self._find_named_ends()

    def get_special_tokens(self) -> dict[str, str]:
        return {
            role: self._tokens[index]
            for role, key in _ROLES.items()
            if (index := self._get_id(key)) is not None
        }

    def get_prefix(self) -> list[int]:
        bos = self._get_id("bos_token_id")
        adds_bos = self._keys.get("add_bos_token", self._get_family().adds_bos)
        return [bos] if adds_bos and bos is not None else []

    def _list_added_tokens(self) -> list[dict[str, Any]]:
        kinds = self._get_column("token_type", int, _NORMAL)
        for index in self._find_named_ends():
            kinds[index] = _CONTROL
        name = str(self._keys.get("general.name", "")).lower()
        # Phi-3's added tokens absorb the spaces after them. GGUF has no key for that.
        is_phi3 = "phi-3" in name or "phi3" in name
        return [
            dict.fromkeys(["single_word", "lstrip", "normalized"], False)
            | {
                "id": index,
                "content": token,
                "special": kind != _USER_DEFINED,
                "rstrip": is_phi3 and token not in ("<unk>", "<s>", "<|endoftext|>"),
            }
            for index, (token, kind) in enumerate(zip(self._tokens, kinds, strict=True))
            if token and kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
        ]

    def _list_merges(self) -> list[tuple[str, str]]:
        if self._keys["model"] == "llama":
            # SentencePiece merges the pair whose joined token scores highest. Sorting the tokens
            # by score therefore gives BPE's order of merges.
            scores = self._get_column("scores", (int, float), 0)
            pairs = [
                (token[:cut], token[cut:])
                for token in sorted(self._ids, key=lambda token: -scores[self._ids[token]])
                for cut in range(1, len(token))
            ]
        else:
            merges = self._get_list("merges", str)
            pairs = [(m[:cut], m[cut + 1 :]) for m in merges if (cut := m.find(" ", 1)) > 0]
        ids = self._ids
        return [(a, b) for a, b in pairs if a in ids and b in ids and a + b in ids]

    def describe(self) -> dict[str, Any]:
        """The contents of a `tokenizer.json`."""
        family, added = self._get_family(), self._list_added_tokens()
        if family is FAMILIES["default"] and not self._keys.get("pre"):
            warnings.warn(
                "the file names no pre-tokenizer, so text may not be cut as it was in training; "
                "pass --tokenizer",
                stacklevel=2,
            )
        normalizers: list[Any] = [{"type": "NFC"}] if self._keys.get("normalizer.nfc") else []
        splits: list[Any] = [
            {"type": "Split", "pattern": {"Regex": split}, "behavior": "Isolated", "invert": False}
            for split in family.splits
        ]
        decoders: list[Any]
        if family.is_byte_level:
            flags = dict.fromkeys(["add_prefix_space", "trim_offsets", "use_regex"], False)
            decoders = [{"type": "ByteLevel", **flags}]
            splits += decoders
        else:
            normalizers.append({"type": "Replace", "pattern": {"String": " "}, "content": _SPACE})
            decoders = [
                {"type": "Replace", "pattern": {"String": _SPACE}, "content": " "},
                {"type": "ByteFallback"},
                {"type": "Fuse"},
            ]
            if family is _SENTENCEPIECE and self._keys.get("add_space_prefix", True):
                normalizers.append({"type": "Prepend", "prepend": _SPACE})
                decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
        # Merges that give a control token are dropped, so that plain text never becomes one.
        controls = {token["content"] for token in added if token["special"]}
        return {
            "version": "1.0",
            "added_tokens": added,
            "normalizer": {"type": "Sequence", "normalizers": normalizers},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
            "decoder": {"type": "Sequence", "decoders": decoders},
            "model": {
                "type": "BPE",
                "vocab": self._ids,
                "merges": [(a, b) for a, b in self._list_merges() if a + b not in controls],
                "ignore_merges": family.takes_whole_words,
                "byte_fallback": not family.is_byte_level,
                "unk_token": self.get_special_tokens().get("unk_token"),
            },
        }
