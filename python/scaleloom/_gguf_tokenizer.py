"""Restates a GGUF file's vocabulary as the `tokenizer.json` that the `tokenizers` package reads."""

from typing import Any

from scaleloom._core import Error

_UNKNOWN, _CONTROL, _USER_DEFINED = 2, 3, 4

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_REST = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
# How each family's own tokenizer cuts text into words, by GGUF's name for it.
_SPLITS = {
    **dict.fromkeys(["llama3", "llama-v3", "llama-bpe"], (_CONTRACTIONS + r"\p{N}{1,3}" + _REST,)),
    **dict.fromkeys(["qwen2", "deepseek-r1-qwen"], (_CONTRACTIONS + r"\p{N}" + _REST,)),
    "gpt-2": (_GPT2,),
    "smollm": (r"\p{N}", _GPT2),
    "tekken": (
        rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*|\p{{N}}"
        + _REST.replace(r"[\r\n]*", r"[\r\n/]*"),
    ),
}


def _describe_byte_level(keys: dict[str, Any]) -> dict[str, Any]:
    family = keys.get("pre", "gpt-2")
    if family not in _SPLITS:
        raise Error(f"the pre-tokenizer '{family}' is not supported; pass --tokenizer")
    to_bytes = {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": False,
        "use_regex": False,
    }
    splits = [
        {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
        for pattern in _SPLITS[family]
    ]
    return {
        "normalizer": {"type": "NFC"} if "qwen" in family else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [*splits, to_bytes]},
        "decoder": to_bytes,
        "model": {
            "merges": [merge.split(" ") for merge in keys["merges"]],
            "ignore_merges": family.startswith("llama") or family == "tekken",
        },
    }


def _describe_sentencepiece(keys: dict[str, Any]) -> dict[str, Any]:
    """SentencePiece joins the pair whose union scores highest, which is an order of merges."""
    scores = dict(zip(keys["tokens"], keys["scores"], strict=True))
    merges = [
        [token[:cut], token[cut:]]
        for token in sorted(scores, key=lambda token: -scores[token])
        for cut in range(1, len(token))
        if token[:cut] in scores and token[cut:] in scores
    ]
    spaces = [{"type": "Replace", "pattern": {"String": " "}, "content": "\u2581"}]
    decoders: list[dict[str, Any]] = [
        {"type": "Replace", "pattern": {"String": "\u2581"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
    ]
    if keys.get("add_space_prefix", True):
        spaces.insert(0, {"type": "Prepend", "prepend": "\u2581"})
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    return {
        "normalizer": {"type": "Sequence", "normalizers": spaces},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"merges": merges, "byte_fallback": "<0x00>" in scores},
    }


def describe_tokenizer(keys: dict[str, Any]) -> dict[str, Any]:
    """`keys` is the metadata under `tokenizer.ggml.`."""
    kind = keys.get("model")
    if (
        kind not in ("gpt2", "llama")
        or not {"tokens", "merges" if kind == "gpt2" else "scores"} <= keys.keys()
    ):
        raise Error(
            f"the file has no usable vocabulary (its tokenizer is '{kind}'); pass --tokenizer"
        )
    description = _describe_byte_level(keys) if kind == "gpt2" else _describe_sentencepiece(keys)
    tokens = keys["tokens"]
    description["model"] |= {
        "type": "BPE",
        "vocab": {token: index for index, token in enumerate(tokens)},
    }
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    description["added_tokens"] = [
        {"id": index, "content": tokens[index], "special": kind != _USER_DEFINED, **flags}
        for index, kind in enumerate(keys.get("token_type", []))
        if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
    ]
    return {"version": "1.0", **description}
