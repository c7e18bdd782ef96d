"""The `scaleloom` command."""

import argparse
import collections
import contextlib
import io
import os
import pathlib
import secrets
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import scaleloom
from scaleloom import _ranks
from scaleloom._chat import Conversation
from scaleloom._core import Error, describe_weight_only
from scaleloom._flags import Parser
from scaleloom._model import LanguageModel, locate_model
from scaleloom._sampling import Sampler, StopFilter
from scaleloom._text import check_text
from scaleloom._transformers import read_text

# An argument such as `"$(cat file)"` may start with the file's byte order mark.
_BOM = "\ufeff"


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"takes a positive whole number, not '{text}'")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(item) for item in text.split(",")]


def _indices(text: str) -> list[int]:
    return [0 if item == "0" else _count(item) for item in text.split(",")]


def _build_parser() -> Parser:
    common = Parser(add_help=False)
    add = common.add_argument
    add("model", help="A folder, a GGUF file, or a name on Hugging Face")
    add("--target", default="host", help="The chip, such as sm_90a (default: the device's)")
    add("--device", default="", help="cpu, cuda, hip, cuda:N or sim (default: the target's)")
    add(
        "--activations",
        default="",
        help="exact, bf16, int8, mxfp8 or nvfp4 (default: what the checkpoint implies)",
    )
    add("--scale-layout", default="", help="row_major or swizzled_128x4, where shapes cannot tell")
    add("--nibble-order", default="", help="low_first (default) or high_first")
    running = Parser(add_help=False, parents=[common])
    add = running.add_argument
    add("--tokenizer", help="Take the tokenizer and chat template from here instead")
    add("--threads", type=_count, default=0, help="Default: one for each core")
    add(
        "--kv-cache",
        default="",
        help="f32, f16, bf16, fp8 or int8 (default: f16 to generate or chat, and otherwise f32)",
    )
    add("--tuning", default="", help="A file that 'scaleloom tune' wrote")
    replying = Parser(add_help=False, parents=[running])
    add = replying.add_argument
    add("--system", help="A system message")
    add(
        "--parse-special",
        action="store_true",
        help="Read the names of special tokens in a message as those tokens, and not as text",
    )
    add("--max-tokens", type=_count, default=256, help="Of a reply (default: 256)")
    add("--max-context", type=_count, default=0, help="Default: the model's own, up to 4096")
    add("--stop", action="append", default=[], help="End a reply before this text; may be repeated")
    add("--temperature", type=float, default=0.0, help="Default: 0, the most likely token")
    add("--top-k", type=int, default=0, help="Draw among this many of the best tokens")
    add("--top-p", type=float, default=1.0, help="Draw among the best that sum to this probability")
    add("--min-p", type=float, default=0.0, help="A share of the best token's probability")
    add("--repetition-penalty", type=float, default=1.0, help="Default: 1, for none")
    add("--seed", type=int, help="For the same draws in every run")

    parser = Parser(prog="scaleloom", description="Runs, scores and quantizes language models")
    commands = parser.add_subparsers(dest="command", required=True)
    add = commands.add_parser(
        "generate", parents=[replying], description="Stream a reply to a prompt"
    ).add_argument
    add("--prompt", required=True, help="The text; - reads the standard input")
    add("--tp", type=_count, default=0, help="Share the model among this many processes or GPUs")
    add("--raw", action="store_true", help="Continue the text, with no chat template")
    commands.add_parser(
        "chat", parents=[replying], description="Reply to each line of the standard input in turn"
    )
    add = commands.add_parser(
        "perplexity", parents=[running], description="Measure how well a model predicts a text"
    ).add_argument
    add("--text", required=True, type=pathlib.Path, help="A UTF-8 file")
    add("--window", type=_count, default=512, help="Tokens in each sequence (default: 512)")
    add("--baseline", help="A model to compare with, such as the unquantized one")
    add = commands.add_parser(
        "quantize", description="Write a model with quantized weights"
    ).add_argument
    add("model", help="A folder, a GGUF file, or a name on Hugging Face, with weights in floats")
    add("--format", required=True, help="Such as nvfp4, mxfp4, mxfp8 or q4_0")
    add("-o", "--output", required=True, help="A new folder, a .safetensors file or a .gguf file")
    add("--calibration", type=pathlib.Path, help="A UTF-8 text to run the model on, for GPTQ")
    add("--calibration-tokens", type=_count, default=32768, help="At most (default: 32768)")
    add("--output-layer", action="store_true", help="Quantize the output layer too")
    add("--exclude", action="append", default=[], help="A glob of weights to keep; may be repeated")
    add("--activations", default="", help="nvfp4 has the config ask for NVFP4 activations")
    add("--tokenizer", help="Take the tokenizer from here instead")
    add("--threads", type=_count, default=0, help="Default: one for each core")
    add = commands.add_parser(
        "tune",
        parents=[common],
        description="Time the variants of a model's or a graph's dots on a GPU",
    ).add_argument
    add("-o", "--output", required=True, help="The tuning file to write, or to add to")
    add("--rows", type=_counts, default=[], help="Only these values of M, as in 1,16,256")
    add("--variants", type=_count, default=8, help="The most for each dot (default: 8)")
    add("--rounds", type=_count, default=9, help="Default: 9")
    add("--max-m", type=_count, default=0, help="As for sl-compile")
    add("--weight-args", type=_indices, default=[], help="As for sl-compile")
    add = commands.add_parser(
        "locate", description="Print a model's path, once it has been downloaded"
    ).add_argument
    add("model", help="A folder, a GGUF file, or a name on Hugging Face")
    return parser


def _get_options(flags: argparse.Namespace) -> dict[str, Any]:
    names = ("target", "device", "activations", "scale_layout", "nibble_order")
    return {name: getattr(flags, name) for name in names}


def _load(flags: argparse.Namespace, max_context: int, max_sequences: int = 0) -> LanguageModel:
    return LanguageModel(
        flags.model,
        tokenizer=flags.tokenizer,
        threads=flags.threads,
        max_context=max_context,
        max_sequences=max_sequences,
        kv_cache=flags.kv_cache,
        tuning=flags.tuning,
        tp=getattr(flags, "tp", 0),
        plan_cache=True,
        **_get_options(flags),
    )


def _is_for_gpu(flags: argparse.Namespace) -> bool:
    return flags.device not in ("", "cpu") or flags.target.startswith(("sm_", "gfx"))


def _narrow_activations(flags: argparse.Namespace, model: pathlib.Path, on_gpu: bool) -> list[str]:
    """Sets a faster `flags.activations` for a weight-only model, and returns the notes to print.

    A tensor core needs three multiplies for an f32 activation, and only one for bf16. A CPU
    multiplies bytes four times as fast as f32.
    """
    weights = None if flags.activations else describe_weight_only(str(model), flags.scale_layout)
    if not weights:
        return []
    bits, are_integers = weights
    if not on_gpu and (bits > 4 or not are_integers):
        return []
    flags.activations = "bf16" if on_gpu else "int8"
    return [f"{flags.activations} activations (--activations=exact keeps f32)"]


def _note(choices: list[str], on_gpu: bool) -> None:
    if choices:
        place = "a GPU" if on_gpu else "a CPU"
        print(f"scaleloom: note: on {place}, using {' and '.join(choices)}", file=sys.stderr)


def _read_prompt(argument: str) -> str:
    if argument != "-":
        return argument.removeprefix(_BOM)
    if sys.stdin is None:
        raise Error("the standard input is closed")
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Error("the prompt on the standard input is not UTF-8 text") from None


def _get_sampler(flags: argparse.Namespace) -> Sampler:
    names = ("temperature", "top_k", "top_p", "seed", "min_p", "repetition_penalty")
    return Sampler(**{name: getattr(flags, name) for name in names})


def _load_to_reply(flags: argparse.Namespace) -> LanguageModel:
    on_gpu, flags.model = _is_for_gpu(flags), locate_model(flags.model)
    notes = _narrow_activations(flags, flags.model, on_gpu)
    if not flags.kv_cache:
        flags.kv_cache = "f16"
        notes.append("an f16 cache (--kv-cache=f32 keeps 32 bits)")
    _note(notes, on_gpu)
    # `max_sequences` makes the cache paged, so a sliding-window layer keeps only its window.
    return _load(flags, flags.max_context, max_sequences=1)


def _generate(flags: argparse.Namespace) -> None:
    if flags.raw and flags.system is not None:
        raise Error("--system needs the chat template, which --raw leaves out")
    text = _read_prompt(flags.prompt)
    if flags.tp > 1:
        # Only rank 0 has the standard input, and all must draw the same tokens.
        seed = secrets.randbits(63) if flags.seed is None else flags.seed
        text, flags.seed = _ranks.agree(flags.tp, [text, seed])
    sampler, stops = _get_sampler(flags), StopFilter(flags.stop)
    model = _load_to_reply(flags)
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

    for piece in stops.cut(model.text.decode(timed(), prompt)):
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


def _read_turns() -> Iterator[str]:
    if sys.stdin is None:
        raise Error("the standard input is closed")
    lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig")
    while True:
        if lines.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            line = lines.readline()
        except UnicodeDecodeError:
            raise Error("the standard input is not UTF-8 text") from None
        if not line:
            return
        if line.strip():
            yield line.removesuffix("\n")


def _chat(flags: argparse.Namespace) -> None:
    sampler = _get_sampler(flags)
    conversation = Conversation(
        _load_to_reply(flags),
        flags.system and flags.system.removeprefix(_BOM),
        parse_special=flags.parse_special,
    )
    for text in _read_turns():
        # At a terminal, neither Ctrl-C during a reply nor a refused turn ends the conversation.
        try:
            for piece in conversation.reply(text, flags.max_tokens, sampler, stop=flags.stop):
                print(piece, end="", flush=True)
        except (Error, KeyboardInterrupt) as error:
            if not sys.stdin.isatty():
                raise
            if isinstance(error, Error):
                print(f"scaleloom: error: {error}", end="", file=sys.stderr)
        print(flush=True)


def _warn_of_other_tokens(baseline: LanguageModel, text: str, tokens: list[int]) -> None:
    """Both models score the same tokens, so a baseline need not have a tokenizer."""
    try:
        own = baseline.text.encode(text)
    except Error:
        return
    if own != tokens:
        warnings.warn(
            "the baseline's tokenizer splits this text differently, but the baseline is scored on "
            "the model's tokens; its figures may mean nothing",
            stacklevel=1,
        )


def _perplexity(flags: argparse.Namespace) -> None:
    text = read_text(flags.text)
    model = _load(flags, flags.window)
    tokens = model.text.encode(text)
    method = f"({len(tokens)} tokens, in windows of {flags.window})"
    if not flags.baseline:
        print(f"perplexity {model.perplexity(tokens, flags.window):.4f} {method}")
        return
    baseline = LanguageModel(
        flags.baseline,
        threads=flags.threads,
        max_context=flags.window,
        target=flags.target,
        device=flags.device,
    )
    _warn_of_other_tokens(baseline, text, tokens)
    own, other, divergence, agreement = model.compare(baseline, tokens, flags.window)
    print(f"perplexity {own:.4f} {method}")
    print(f"baseline {other:.4f}; the model's is {own / other - 1:+.2%}")
    if divergence is not None:
        print(f"KL divergence {divergence:.4f}; the top tokens agree for {agreement:.1%}")


def _quantize(flags: argparse.Namespace) -> None:
    names = ("calibration_tokens", "tokenizer", "output_layer", "activations", "exclude", "threads")
    summary = scaleloom.quantize(
        flags.model,
        flags.output,
        flags.format,
        calibration=flags.calibration and read_text(flags.calibration),
        **{name: getattr(flags, name) for name in names},
    )
    for reason, count in collections.Counter(summary.kept.values()).items():
        first = next(name for name, own in summary.kept.items() if own == reason)
        print(f"kept {first}{f' and {count - 1} more' if count > 1 else ''}: {reason}")
    calibrated = f", {summary.calibrated} of them calibrated" if flags.calibration else ""
    print(f"quantized {summary.quantized} weights to {flags.format}{calibrated}")


def _tune(flags: argparse.Namespace) -> None:
    is_ir = flags.model.endswith(".mlir")
    source = pathlib.Path(flags.model) if is_ir else locate_model(flags.model)
    if not is_ir:
        _note(_narrow_activations(flags, source, on_gpu=True), on_gpu=True)
    options = _get_options(flags)
    options["device"] = flags.device or ("hip" if flags.target.startswith("gfx") else "cuda")
    winners = scaleloom.tune(
        source,
        flags.output,
        rows=flags.rows,
        variants=flags.variants,
        rounds=flags.rounds,
        log=lambda line: print(line, flush=True),
        max_m=flags.max_m,
        weight_args=flags.weight_args,
        **options,
    )
    print(f"variants that beat the default by 3% or more, now in '{flags.output}': {len(winners)}")


def _print_path(flags: argparse.Namespace) -> None:
    print(locate_model(flags.model))


def main(arguments: Sequence[str] | None = None) -> int:
    warnings.formatwarning = lambda message, *_, **__: f"scaleloom: warning: {message}\n"
    try:
        flags = _build_parser().parse_flags(arguments)
        for name, value in vars(flags).items():
            check_text(value, f"the argument '{name.replace('_', '-')}'")
        run = {
            "generate": _generate,
            "chat": _chat,
            "perplexity": _perplexity,
            "quantize": _quantize,
            "tune": _tune,
            "locate": _print_path,
        }
        is_shared = getattr(flags, "tp", 0) > 1
        if is_shared and not _ranks.is_started():
            # Download the model before the ranks start, so that they do not each do it.
            locate_model(flags.model)
            _ranks.start_ranks(flags.tp, sys.argv[1:] if arguments is None else arguments)
        with _ranks.speak_as_one() if is_shared else contextlib.nullcontext():
            run[flags.command](flags)
    except BrokenPipeError:
        # The reader has gone. Python flushes stdout at exit, which must not fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (Error, OSError, UnicodeError) as error:
        print(f"scaleloom: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
