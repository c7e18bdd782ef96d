"""The `scaleloom` command."""

import argparse
import os
import pathlib
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import NoReturn

from scaleloom._core import Error
from scaleloom._model import LanguageModel, Sampler
from scaleloom._text import check_text

# `"$(cat file)"` brings a file's byte order mark along.
_BOM = "\ufeff"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"{message}; see --help")


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"takes a positive whole number, not '{text}'")
    return int(text)


def _build_parser() -> argparse.ArgumentParser:
    common = _Parser(add_help=False)
    add = common.add_argument
    add("model", help="a folder, a GGUF file, or a name on Hugging Face")
    add("--tokenizer", help="take the tokenizer and chat template from here instead")
    add(
        "--activations",
        default="",
        help="exact, bf16, int8, mxfp8 or nvfp4 (default: what the checkpoint implies)",
    )
    add("--threads", type=_count, default=0, help="default: one for each core")
    add("--scale-layout", default="", help="row_major or swizzled_128x4, where shapes cannot tell")
    add("--nibble-order", default="", help="low_first (default) or high_first")

    parser = _Parser(prog="scaleloom", description="Runs language models.")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser(
        "generate", parents=[common], help="stream a reply to a prompt"
    ).add_argument
    add("--prompt", required=True, help="the text; - reads the standard input")
    add("--system", help="a system message")
    add("--raw", action="store_true", help="continue the text, with no chat template")
    add(
        "--parse-special",
        action="store_true",
        help="read the names of special tokens in a message as those tokens, and not as text",
    )
    add("--max-tokens", type=_count, default=256, help="default: 256")
    add("--max-context", type=_count, default=0, help="default: the model's own, up to 4096")
    add("--temperature", type=float, default=0.0, help="default: 0, the most likely token")
    add("--top-k", type=int, default=0)
    add("--top-p", type=float, default=1.0)
    add("--seed", type=int)
    add = commands.add_parser(
        "perplexity", parents=[common], help="measure how well a model predicts a text"
    ).add_argument
    add("--text", required=True, type=pathlib.Path, help="a UTF-8 file")
    add("--window", type=_count, default=512, help="tokens in each sequence (default: 512)")
    add("--baseline", help="a model to compare with, such as the unquantized one")
    return parser


def _load(flags: argparse.Namespace, max_context: int) -> LanguageModel:
    return LanguageModel(
        flags.model,
        tokenizer=flags.tokenizer,
        threads=flags.threads,
        activations=flags.activations,
        scale_layout=flags.scale_layout,
        nibble_order=flags.nibble_order,
        max_context=max_context,
    )


def _read_prompt(argument: str) -> str:
    if argument != "-":
        return argument.removeprefix(_BOM)
    if sys.stdin is None:
        raise Error("the standard input is closed")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Error("the prompt on the standard input is not UTF-8 text") from None


def _generate(flags: argparse.Namespace) -> None:
    if flags.raw and flags.system is not None:
        raise Error("--system needs the chat template, which --raw leaves out")
    sampler = Sampler(flags.temperature, flags.top_k, flags.top_p, flags.seed)
    text = _read_prompt(flags.prompt)
    model = _load(flags, flags.max_context)
    prompt = model.encode_prompt(
        text,
        chat=not flags.raw,
        system=flags.system and flags.system.removeprefix(_BOM),
        parse_special=flags.parse_special,
    )
    times = [time.perf_counter()]

    def timed() -> Iterator[int]:
        for token in model.generate_tokens(
            prompt, flags.max_tokens, sampler, model.text.stop_tokens
        ):
            times.append(time.perf_counter())
            yield token

    for piece in model.text.decode(timed(), prompt):
        print(piece, end="", flush=True)
    print(flush=True)
    count = len(times) - 1
    times.append(time.perf_counter())
    rate = len(prompt) / (times[1] - times[0])
    report = f"prompt: {len(prompt)} tokens, {rate:.1f} tokens/s; generated: {count} tokens"
    if count > 1:
        report += f", {(count - 1) / (times[count] - times[1]):.1f} tokens/s"
    if count < flags.max_tokens and len(prompt) + count > model.plan.max_context:
        report += "; the context is full"
    print(report, file=sys.stderr)


def _perplexity(flags: argparse.Namespace) -> None:
    try:
        text = flags.text.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"'{flags.text}' is not UTF-8 text") from None
    model = _load(flags, flags.window)
    tokens = model.text.encode(text)
    value = model.perplexity(tokens, flags.window)
    print(f"perplexity {value:.4f} ({len(tokens)} tokens, in windows of {flags.window})")
    if flags.baseline:
        del model
        baseline = LanguageModel(
            flags.baseline, threads=flags.threads, max_context=flags.window
        ).perplexity(tokens, flags.window)
        print(f"baseline {baseline:.4f}; the model's is {value / baseline - 1:+.2%}")


def main(arguments: Sequence[str] | None = None) -> int:
    warnings.formatwarning = lambda message, *_, **__: f"scaleloom: warning: {message}\n"
    try:
        flags = _build_parser().parse_args(arguments)
        for name, value in vars(flags).items():
            check_text(value, f"the argument '{name.replace('_', '-')}'")
        {"generate": _generate, "perplexity": _perplexity}[flags.command](flags)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError, UnicodeError) as error:
        print(f"scaleloom: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
