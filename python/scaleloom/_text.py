"""A model's tokenizer, chat template and stop tokens."""

from __future__ import annotations

import dataclasses
import functools
import json
import pathlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tokenizers

from scaleloom import _core
from scaleloom._gguf_tokenizer import GgufVocabulary
from scaleloom._transformers import (
    VOCABULARIES,
    explain,
    import_transformers,
    load_tokenizers,
    read_json,
)


def check_text(text: object, what: str) -> None:
    """Python keeps the bytes of an argument that is not UTF-8 as lone surrogates."""
    try:
        if isinstance(text, str):
            text.encode()
    except UnicodeEncodeError as error:
        raise _core.Error(f"{what} is not UTF-8 text, at character {error.start + 1}") from None


def _read_gguf_metadata(path: pathlib.Path) -> dict[str, Any] | None:
    if path.is_dir() and not any([*path.glob("*.gguf"), *path.glob("*.safetensors")]):
        return None
    metadata: dict[str, Any] | None = json.loads(_core.read_metadata(str(path)))["gguf"]
    return metadata


def _read_configured_stops(folder: pathlib.Path) -> set[int]:
    stops: set[int] = set()
    for path in (folder / "config.json", folder / "generation_config.json"):
        given = read_json(path).get("eos_token_id")
        for stop in given if isinstance(given, list) else [given]:
            if isinstance(stop, int):
                stops.add(stop)
            elif stop is not None:
                raise _core.Error(f"the 'eos_token_id' in '{path}' is not a token's number")
    return stops


def read_stop_tokens(checkpoint: pathlib.Path) -> set[int]:
    """The stop tokens that a checkpoint names. They apply with any tokenizer."""
    if (metadata := _read_gguf_metadata(checkpoint)) is not None:
        return GgufVocabulary(metadata).get_stop_tokens()
    return _read_configured_stops(checkpoint if checkpoint.is_dir() else checkpoint.parent)


@dataclasses.dataclass
class TextCodec:
    # A `tokenizers.Tokenizer`.
    tokenizer: Any
    chat_template: str | None
    # By the names that templates use, such as `bos_token`.
    special_tokens: dict[str, str]
    stop_tokens: set[int]
    # Tokens to put before plain text, such as BOS, if the tokenizer does not add them itself.
    prefix: list[int]

    @staticmethod
    def read(path: pathlib.Path) -> TextCodec:
        """From a checkpoint, a tokenizer's folder, or its `tokenizer.json` or `tokenizer.model`."""
        if path.suffix in (".json", ".model") and not path.is_dir():
            return TextCodec._read_files(path)
        if not (path / "tokenizer.json").exists() and (metadata := _read_gguf_metadata(path)):
            return TextCodec._read_gguf(metadata, path)
        folder = path if path.is_dir() else path.parent
        for name in VOCABULARIES:
            if (folder / name).exists():
                return TextCodec._read_files(folder / name)
        raise _core.Error(f"'{folder}' has none of {', '.join(VOCABULARIES)}; pass --tokenizer")

    @staticmethod
    def _read_files(path: pathlib.Path) -> TextCodec:
        if not path.exists():
            raise _core.Error(f"there is no '{path}'; pass --tokenizer")
        text, chat = load_tokenizers(path)
        for loaded in (text, chat):
            loaded.backend_tokenizer.no_padding()
            loaded.backend_tokenizer.no_truncation()
        template = chat.chat_template
        codec = TextCodec(
            text.backend_tokenizer,
            template.get("default") if isinstance(template, dict) else template,
            dict(chat.special_tokens_map),
            _read_configured_stops(path.parent) | ({chat.eos_token_id} - {None}),
            [],
        )
        codec._chat_tokenizer = chat
        return codec

    @staticmethod
    def _read_gguf(metadata: dict[str, Any], path: pathlib.Path) -> TextCodec:
        vocabulary = GgufVocabulary(metadata)
        description = json.dumps(vocabulary.describe())
        try:
            tokenizer = tokenizers.Tokenizer.from_str(description)
        except Exception as error:  # The package raises nothing narrower.
            raise _core.Error(f"'{path}' has no valid tokenizer: {error}") from None
        return TextCodec(
            tokenizer,
            metadata.get("tokenizer.chat_template"),
            vocabulary.get_special_tokens(),
            vocabulary.get_stop_tokens(),
            vocabulary.get_prefix(),
        )

    @functools.cached_property
    def _chat_tokenizer(self) -> Any:
        return import_transformers().PreTrainedTokenizerFast(
            tokenizer_object=self.tokenizer, **self.special_tokens
        )

    def encode(self, text: str) -> list[int]:
        """The name of a special token in the text becomes that token."""
        check_text(text, "the text")
        try:
            return self.prefix + list(self.tokenizer.encode(text).ids)
        except TypeError:
            raise
        except Exception as error:  # The package raises nothing narrower.
            raise _core.Error(f"the tokenizer failed: {explain(error)}") from None

    def encode_chat(
        self, messages: Sequence[Mapping[str, str]], *, parse_special: bool = False
    ) -> list[int]:
        """Messages have a `role` and a `content`. The tokens end where the reply starts.

        The name of a special token in a message stays text, unless `parse_special` is given.
        """
        if self.chat_template is None:
            raise _core.Error("the model has no chat template")
        for message in messages:
            for value in message.values():
                check_text(value, "a message")
        try:
            tokens = self._chat_tokenizer.apply_chat_template(
                list(messages),
                chat_template=self.chat_template,
                add_generation_prompt=True,
                sanitize_control_tokens=not parse_special,
                return_dict=False,
                tokenizer_kwargs={"verbose": False},
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise _core.Error(f"the chat template failed: {explain(error)}") from None
        if not tokens:
            raise _core.Error("the chat template gave no text")
        return list(tokens)

    def decode(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """Yields the text of `tokens` as soon as each character is complete.

        `after` has the tokens before them, which decide whether a leading space is kept.
        """
        return filter(None, map(self.start_decoding(after), tokens))

    def start_decoding(self, after: Sequence[int] = ()) -> Callable[[int], str | None]:
        """A function from each next token to the whole characters that it completes."""
        return _Decoder(self.tokenizer, after).step


class _Decoder:
    """A `DecodeStream` that also copes with bytes that are not valid UTF-8."""

    def __init__(self, tokenizer: Any, after: Sequence[int]) -> None:
        # The stream takes a final U+FFFD for an unfinished character, and would then yield all of
        # `after` along with the first token.
        context = list(after)
        while tokenizer.decode(context).endswith("\ufffd"):
            context.pop()
        self._tokenizer, self._stream = tokenizer, self._open_stream(context)
        # The tokens that have given no text yet.
        self._pending: list[int] = []

    @staticmethod
    def _open_stream(context: list[int]) -> Any:
        decoders: Any = tokenizers.decoders
        return decoders.DecodeStream(context, skip_special_tokens=True)

    def step(self, token: int) -> str | None:
        self._pending.append(token)
        try:
            text: str | None = self._stream.step(self._tokenizer, token)
        except Exception:  # The package raises nothing narrower.
            # One invalid byte turns its whole run of byte tokens into U+FFFD, even those that
            # have been yielded. The stream refuses that, so we start a new one after them.
            self._stream = self._open_stream([])
            text = "".join(self._stream.step(self._tokenizer, each) or "" for each in self._pending)
        if text:
            self._pending.clear()
        return text or None
