"""Calls `transformers`, which reads a folder's tokenizer and renders chat templates."""

import functools
import importlib
import json
import logging
import pathlib
import shutil
import tempfile
from typing import Any

import tokenizers

from scaleloom._core import Error

# A folder needs one of these.
VOCABULARIES = ("tokenizer.json", "tokenizer.model", "tekken.json", "vocab.json")
_SETTINGS = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")


@functools.cache
def import_transformers() -> Any:
    """Imports it on first use, since that is slow and many runs do not need it."""

    def is_relevant(record: logging.LogRecord) -> bool:
        return "PyTorch was not found" not in record.getMessage()

    logger = logging.getLogger("transformers")
    logger.addFilter(is_relevant)
    try:
        import transformers
    finally:
        logger.removeFilter(is_relevant)
    return transformers


def explain(error: Exception) -> str:
    """The error's message, on one line."""
    return " ".join(str(error).split()) or type(error).__name__


def read_text(path: pathlib.Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"'{path}' is not UTF-8 text") from None


def read_json(path: pathlib.Path) -> dict[str, Any]:
    try:
        return dict(json.loads(read_text(path))) if path.exists() else {}
    except (TypeError, ValueError, RecursionError) as error:
        raise Error(f"'{path}' is not a JSON object: {error}") from None


def _read_settings(path: pathlib.Path) -> dict[str, Any]:
    settings = read_json(path)
    # `auto_map` names code that came with the download, which we never run.
    settings.pop("auto_map", None)
    for name, value in settings.items():
        if name.endswith("_token") and isinstance(value, dict):
            if not isinstance(value.get("content"), str):
                raise Error(f"the '{name}' in '{path}' has no 'content'")
            if path.name == "tokenizer_config.json":
                value["__type"] = "AddedToken"
    return settings


def _copy_files(vocabulary: pathlib.Path, copy: pathlib.Path) -> None:
    """`transformers` takes files only by their usual names, and with no byte order mark."""
    folder = vocabulary.parent
    if vocabulary.suffix == ".model":
        shutil.copyfile(vocabulary, copy / "tokenizer.model")
    else:
        name = vocabulary.name if vocabulary.name in VOCABULARIES else "tokenizer.json"
        (copy / name).write_text(read_text(vocabulary), "utf-8")
    for name in ("chat_template.jinja", "merges.txt"):
        if (folder / name).exists():
            (copy / name).write_text(read_text(folder / name), "utf-8")
    for name in _SETTINGS:
        if (folder / name).exists():
            (copy / name).write_text(json.dumps(_read_settings(folder / name)))
    # `transformers` would validate the rest of the config, which has no bearing on text.
    config = read_json(folder / "config.json")
    kept = config.keys() & {"model_type", "tokenizer_class"}
    (copy / "config.json").write_text(json.dumps({key: config[key] for key in kept}))


def _declare_markers(chat: Any, vocabulary: pathlib.Path) -> None:
    """Makes added tokens of the user-defined pieces that the chat template uses as markers.

    Only added tokens are kept out of the text of messages.
    """
    schema = importlib.import_module("sentencepiece.sentencepiece_model_pb2").ModelProto
    template, declared = str(chat.chat_template), chat.get_added_vocab()
    chat.add_tokens(
        [
            tokenizers.AddedToken(entry.piece, normalized=False)
            for entry in schema.FromString(vocabulary.read_bytes()).pieces
            if entry.type == entry.USER_DEFINED
            and entry.piece in template
            and entry.piece not in declared
            and not (entry.piece.isspace() or entry.piece.isalnum())
        ]
    )


def load_tokenizers(vocabulary: pathlib.Path) -> tuple[Any, Any]:
    """One for plain text and one for chats, from a vocabulary and the settings beside it."""
    transformers = import_transformers()
    with tempfile.TemporaryDirectory() as name:
        copy = pathlib.Path(name)
        _copy_files(vocabulary, copy)
        settings = read_json(copy / "tokenizer_config.json")
        # This class follows the vocabulary's own rules, where a model's class has them built in.
        literal = transformers.PreTrainedTokenizerFast
        try:
            if vocabulary.suffix == ".model":
                # Only `legacy` treats a leading space as SentencePiece does, but it also puts
                # a space after each special token, which a template may not expect.
                text, chat = (
                    literal.from_pretrained(
                        copy, legacy=legacy, add_bos_token=settings.get("add_bos_token", True)
                    )
                    for legacy in (True, bool(settings.get("legacy")))
                )
                _declare_markers(chat, vocabulary)
                return text, chat
            is_literal = (copy / "tokenizer.json").exists() and not settings.get("tokenizer_class")
            loader = literal if is_literal else transformers.AutoTokenizer
            both = loader.from_pretrained(copy, trust_remote_code=False, fix_mistral_regex=False)
        except Exception as error:  # The package raises nothing narrower.
            reason = explain(error).replace(name, str(vocabulary.parent))
            raise Error(
                f"'{vocabulary}' and the settings beside it are no valid tokenizer: {reason}"
            ) from None
    if not hasattr(both, "backend_tokenizer"):
        raise Error(f"the class '{type(both).__name__}' is not supported; pass --tokenizer")
    return both, both
