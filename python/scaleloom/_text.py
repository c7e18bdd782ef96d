"""A model's tokenizer, chat template and stop tokens."""

from __future__ import annotations

import dataclasses
import datetime
import functools
import json
import pathlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox
import tokenizers

from scaleloom import _core
from scaleloom._gguf_tokenizer import describe_tokenizer

_END_OF_TURN = ("<|im_end|>", "<|eot_id|>", "<|end_of_text|>", "<|endoftext|>")


def _read_json(path: pathlib.Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_text("utf-8-sig"))) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise _core.Error(f"'{path}' is not a JSON object: {error}") from None


def _build_tokenizer(description: dict[str, Any], path: pathlib.Path) -> Any:
    try:
        tokenizer = tokenizers.Tokenizer.from_str(
            json.dumps(description | {"padding": None, "truncation": None})
        )
        # Before version 1, which transformers still needs, there is no such step.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # The package raises nothing narrower.
        raise _core.Error(f"'{path}' has no valid tokenizer: {error}") from None


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


@dataclasses.dataclass
class TextCodec:
    tokenizer: Any
    chat_template: str | None
    # By the names that templates use, such as `bos_token`.
    special_tokens: dict[str, str]
    stop_tokens: set[int]
    # What starts plain text, if the tokenizer does not add it.
    prefix: list[int]

    @staticmethod
    def read(path: pathlib.Path) -> TextCodec:
        """From a checkpoint, a folder with a `tokenizer.json`, or that file."""
        if path.suffix == ".json":
            return TextCodec._read_files(path)
        if (path / "tokenizer.json").exists():
            return TextCodec._read_files(path / "tokenizer.json")
        metadata = json.loads(_core.read_metadata(str(path)))
        if metadata["gguf"] is not None:
            return TextCodec._read_gguf(metadata["gguf"], path)
        return TextCodec._read_files((path if path.is_dir() else path.parent) / "tokenizer.json")

    @staticmethod
    def _read_files(path: pathlib.Path) -> TextCodec:
        if not path.exists():
            raise _core.Error(f"there is no '{path}'; pass --tokenizer")
        description = _read_json(path)
        tokenizer = _build_tokenizer(description, path)
        settings = _read_json(path.parent / "tokenizer_config.json")
        special = {
            name: value["content"] if isinstance(value, dict) else value
            for name, value in settings.items()
            if name.endswith("_token") and isinstance(value, (dict, str))
        }
        template = settings.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        if (separate := path.parent / "chat_template.jinja").exists():
            template = separate.read_text("utf-8-sig")

        stops = [
            token["id"]
            for token in description.get("added_tokens", [])
            if token["content"] == special.get("eos_token")
        ]
        for name in ("config.json", "generation_config.json"):
            stop = _read_json(path.parent / name).get("eos_token_id")
            stops += stop if isinstance(stop, list) else [stop]
        return TextCodec(
            tokenizer, template, special, {stop for stop in stops if stop is not None}, []
        )

    @staticmethod
    def _read_gguf(metadata: dict[str, Any], path: pathlib.Path) -> TextCodec:
        keys = {key.removeprefix("tokenizer.ggml."): value for key, value in metadata.items()}
        tokenizer = _build_tokenizer(describe_tokenizer(keys), path)
        tokens = keys["tokens"]
        ids = {
            name: keys[f"{name}_id"]
            for name in ("bos_token", "eos_token", "eot_token", "eom_token")
            if keys.get(f"{name}_id", len(tokens)) < len(tokens)
        }
        stops = {index for name, index in ids.items() if name != "bos_token"}
        stops |= {index for index, token in enumerate(tokens) if token in _END_OF_TURN}
        adds_bos = keys.get(
            "add_bos_token",
            keys["model"] == "llama" or keys.get("pre", "").startswith(("llama", "tekken")),
        )
        return TextCodec(
            tokenizer,
            metadata.get("tokenizer.chat_template"),
            {name: tokens[index] for name, index in ids.items()},
            stops,
            [ids["bos_token"]] if adds_bos and "bos_token" in ids else [],
        )

    def encode(self, text: str) -> list[int]:
        return self.prefix + list(self.tokenizer.encode(text).ids)

    def encode_chat(self, messages: Sequence[Mapping[str, str]]) -> list[int]:
        """Messages have a `role` and a `content`. The tokens end where the reply starts."""
        if self.chat_template is None:
            raise _core.Error("the model has no chat template")
        # A template comes with a download, and so runs in a sandbox.
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = lambda value, **options: json.dumps(
            value, **{"ensure_ascii": False, **options}
        )
        try:
            text = environment.from_string(self.chat_template).render(
                messages=messages,
                tools=None,
                add_generation_prompt=True,
                raise_exception=_refuse,
                strftime_now=datetime.datetime.now().strftime,
                **self.special_tokens,
            )
        except jinja2.TemplateError as error:
            raise _core.Error(f"the chat template failed: {error}") from None
        return list(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """Yields text as soon as it is whole characters. `after` settles the first space."""
        if hasattr(self.tokenizer, "decode_stream"):
            step = self.tokenizer.decode_stream(list(after), skip_special_tokens=True).step
        else:
            decoders: Any = tokenizers.decoders
            step = functools.partial(decoders.DecodeStream(list(after), True).step, self.tokenizer)
        return filter(None, map(step, tokens))
