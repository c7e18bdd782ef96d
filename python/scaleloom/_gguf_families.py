"""The pre-tokenizer rules for each value of `tokenizer.ggml.pre`. A GGUF file only names them."""

from typing import NamedTuple


class Family(NamedTuple):
    # Regular expressions. Each further splits the pieces that the previous one produced.
    splits: tuple[str, ...]
    # Whether a word that is in the vocabulary becomes that one token, regardless of the merges.
    takes_whole_words: bool = False
    adds_bos: bool = False
    # If false, tokens are made of characters, with SentencePiece's space mark and byte fallback.
    is_byte_level: bool = True


_SUFFIX = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORD = rf"{_LEAD}(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)"
_DIGIT, _DIGITS = r"\p{N}", r"\p{N}{1,3}"
_GPT2 = rf"'s|'t|'re|'ve|'m|'ll|'d| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)"
_BLOOM = " ?[^(\\s|.,!?\u2026\u3002\uff0c\u3001\u0964\u06d4\u060c)]+"
_HAN_AND_KANA = "[\u4e00-\u9fa5\u3040-\u30ff]+"
_HAN_AND_HANGUL = "[\u0800-\u9fa5\uac00-\ud7ff]+"
_DEEPSEEK_LETTERS = (
    "A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af"
    "\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1"
    "\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd"
    "\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d"
    "\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-\u1fb4"
    "\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec"
    "\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128"
    "\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b"
    "\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f\ua771-\ua787"
    "\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943"
)
_DEEPSEEK_V3 = (
    r"[!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|"
    + _SPACES
)


def _words(
    word: str = rf"{_SUFFIX}|{_LEAD}\p{{L}}+",
    number: str = _DIGIT,
    signs: str = rf"{_SIGNS}[\r\n]*",
    spaces: str = _SPACES,
) -> str:
    """Qwen2's pattern by default. Most later families replace one part of it."""
    return "|".join([word, number, signs, spaces])


def _cased_words(number: str, suffix: str = f"{_SUFFIX}?") -> str:
    return _words(_CASED_WORD + suffix, number, rf"{_SIGNS}[\r\n/]*")


_LLAMA3, _GPT4O = _words(number=_DIGITS), _cased_words(_DIGITS)
_SHORT_SPACES = r"\s*[\r\n]|\s+(?!\S)|\s+"

FAMILIES = {
    name: family
    for names, family in {
        "default": Family((r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}")),
        "falcon": Family((r"[\p{P}$+<=>^~|`]+", _GPT2, "[0-9]{3}")),
        "gpt-2 phi-2 mpt olmo jais trillion granite-docling gigachat a.x-4.0 mellum exaone4": (
            Family((_GPT2,))
        ),
        "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2": (
            Family((_DIGIT, _GPT2))
        ),
        "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 lfm2": Family((_LLAMA3,), True, True),
        "smaug-bpe dbrx chatglm-bpe": Family((_LLAMA3,)),
        "glm4 glm5": Family((_LLAMA3,), True),
        "qwen2 deepseek-r1-qwen stablelm2 hunyuan solar-open megrez kormo grok-2 domyn-edge": (
            Family((_words(),))
        ),
        "qwen35": Family(
            (
                _words(
                    rf"{_SUFFIX}|{_LEAD}[\p{{L}}\p{{M}}]+", signs=r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"
                ),
            )
        ),
        "ufakzeka": Family((_words(rf"{_LEAD}\p{{L}}+"),)),
        "seed-coder": Family((_words(signs=_SIGNS),)),
        "bailingmoe bailingmoe2 llada-moe": Family((_words(spaces=_SHORT_SPACES),)),
        "laguna": Family((r"[^\n]+|\n+", _words())),
        "minicpm5": Family((_DIGITS, _words(number=r"\p{N}+")), True),
        "tekken pixtral": Family((_cased_words(_DIGIT, suffix=""),), True, True),
        "gpt-4o llama4 kanana2 talkie minimax-m2": Family((_GPT4O,)),
        "bloom poro-chat gpt3-finnish": Family((_BLOOM,)),
        "viking": Family((_BLOOM, _DIGIT)),
        "deepseek-llm": Family(
            (
                r"[\r\n]",
                rf"\s?[{_DEEPSEEK_LETTERS}]+",
                "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+",
                r"\s+\z",
                _HAN_AND_HANGUL,
                r"\p{N}+",
            )
        ),
        "deepseek-coder": Family((r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _HAN_AND_HANGUL, _DIGIT)),
        "deepseek-v3 hunyuan-dense joyai-llm": Family((_DIGITS, _HAN_AND_KANA, _DEEPSEEK_V3)),
        "gemma4": Family((r"[^\n]+|\n+",), adds_bos=True, is_byte_level=False),
        "sarvam-moe domyn-small": Family((r"[^\n]+|\n+",), is_byte_level=False),
    }.items()
    for name in names.split()
}
