"""Runs the same GGUF files in Scaleloom and in llama.cpp, by turns, on two threads."""

import argparse
import concurrent.futures
import json
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

import numpy as np
import scaleloom
from model_files import MODELS, make_model

THREADS, PROMPT, GENERATED = 2, 512, 64
# Generation starts from an empty context. This model is also timed after a long prompt.
LONG_PROMPT, LONG_MODEL = 4096, "smollm2-135m"
FIRST_PROMPT = 128
MB = 1 << 20

# What `scaleloom generate` does before its first token, except loading the tokenizer. The warm-up
# run leaves the plan in the plan cache, so the timed runs do not compile.
FIRST_TOKEN = f"""
import os, sys, scaleloom
plan = scaleloom.compile(sys.argv[1], kv_cache="f16", max_sequences=1, plan_cache=True)
session = plan.load(threads={THREADS}, kernels=sys.argv[2])
session.feed(range({FIRST_PROMPT - 1}))
session([0])
os._exit(0)
"""

Rate = Callable[[], float]


def get_rate(count: float, work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return count / (time.perf_counter() - start)


def time_prompt(session: scaleloom.Session, length: int) -> float:
    tokens = np.random.default_rng(0).integers(0, 30000, length, np.int32)

    def run() -> None:
        session.feed(tokens[:-1])
        session(tokens[-1:])

    session.rewind()
    return get_rate(length, run)


def time_generation(session: scaleloom.Session, depth: int) -> float:
    tokens = np.random.default_rng(1).integers(0, 30000, (GENERATED, 1), np.int32)
    session.rewind(depth)
    return get_rate(GENERATED, lambda: [session(token).shape for token in tokens])


def make_llama_test(bench: Sequence[str], flags: str) -> Rate:
    """Times llama-bench with flash attention on or off, whichever was faster in a first run."""

    def run(flash: int) -> float:
        command = [*bench, *flags.split(), "-fa", str(flash), "-o", "json"]
        (result,) = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        return float(result["avg_ts"])

    best = max((0, 1), key=run)
    return lambda: run(best)


def make_reader(size: int) -> Rate:
    """Measures how many times a second the threads can do a plain read of `size` bytes."""
    parts = np.ones((THREADS, size // THREADS // 8), np.int64)
    pool, passes = concurrent.futures.ThreadPoolExecutor(THREADS), 16
    return lambda: get_rate(passes, lambda: [list(pool.map(np.max, parts)) for _ in range(passes)])


def report(label: str, ours: Rate, peers: dict[str, Rate], rounds: int) -> None:
    ours()
    own, *others = np.array([[run() for run in (ours, *peers.values())] for _ in range(rounds)]).T
    print(f"  {label}: {statistics.median(own):.4g}")
    for name, theirs in zip(peers, others, strict=True):
        ratios = own / theirs
        print(
            f"    {statistics.median(ratios):.2f}x ({ratios.min():.2f}-{ratios.max():.2f}) "
            f"{name}, at {statistics.median(theirs):.4g}",
            flush=True,
        )


def compare(name: str, model: pathlib.Path, peer: pathlib.Path, kernels: str, rounds: int) -> None:
    bench = [f"{peer}/bin/llama-bench", "-m", str(model), "-t", str(THREADS), "-r", "1"]

    def start(*command: str) -> Rate:
        return lambda: get_rate(1, lambda: subprocess.run(command, check=True, capture_output=True))

    report(
        f"first tokens a second, each in a new process after a prompt of {FIRST_PROMPT}",
        start(sys.executable, "-c", FIRST_TOKEN, str(model), kernels),
        {"llama.cpp": start(*bench, "-p", str(FIRST_PROMPT), "-n", "0", "--no-warmup")},
        rounds,
    )
    # llama.cpp's cache is f16 too.
    context = LONG_PROMPT + GENERATED if name == LONG_MODEL else PROMPT
    plan = scaleloom.compile(model, kv_cache="f16", max_context=context)
    session = plan.load(threads=THREADS, kernels=kernels)
    print(f"  with {session.kernels} kernels")

    def compare_at(length: int, depth: int, others: dict[str, Rate]) -> None:
        # llama-bench warms up on the whole prompt, and a long one hardly needs it.
        warmup = " --no-warmup" if length == LONG_PROMPT else ""
        report(
            f"tokens/s on a prompt of {length}",
            lambda: time_prompt(session, length),
            {"llama.cpp": make_llama_test(bench, f"-p {length} -n 0{warmup}")},
            rounds,
        )
        report(
            f"tokens/s in generation after {depth}",
            lambda: time_generation(session, depth),
            {"llama.cpp": make_llama_test(bench, f"-p 0 -n {GENERATED} -d {depth}"), **others},
            rounds,
        )

    # In these models each token reads the whole file, since the embedding is the output layer too.
    is_read_whole = name.startswith("llama-1b")
    compare_at(PROMPT, 0, {"reading": make_reader(model.stat().st_size)} if is_read_whole else {})
    if name == LONG_MODEL:
        compare_at(LONG_PROMPT, LONG_PROMPT, {})


def measure_costs(model: pathlib.Path, tools: pathlib.Path) -> None:
    """The time to compile, and the peak memory of a prompt that fills the context."""
    with tempfile.TemporaryDirectory() as folder:
        plan, tokens = pathlib.Path(folder, "model.slp"), pathlib.Path(folder, "tokens.npy")
        start = time.perf_counter()
        subprocess.run(
            [tools / "sl-compile", model, "-o", plan, f"--max-context={PROMPT}"], check=True
        )
        seconds = time.perf_counter() - start
        np.save(tokens, np.arange(PROMPT, dtype=np.int32))
        command = ["time", "-f%M", f"{tools}/sl-run", str(plan), f"--input={tokens}", "--repeat=1"]
        peak = 1024 * int(subprocess.run(command, check=True, capture_output=True).stderr)
        opened = scaleloom.open_plan(plan)
    use, logits = opened.memory_use, 4 * PROMPT * (opened.results[0].shape[1] or 0)
    rest, size = peak - use.arena - use.cache - logits, model.stat().st_size
    print(
        f"  compiles in {seconds:.2f} s; peak memory is {rest / size:.2f}x the file's "
        f"{size // MB} MB, plus {use.cache // MB} MB of cache, {use.arena // MB} MB of arena "
        "and the caller's logits"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=pathlib.Path)
    parser.add_argument("peer", type=pathlib.Path, help="a build of llama.cpp")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--kernels", default="", help="by default, the processor's best")
    parser.add_argument("--rounds", type=int, default=5)
    flags = parser.parse_args()
    for name in flags.models:
        print(name, flush=True)
        try:
            model = make_model(name, flags.peer)
        except OSError as error:
            print(f"  unsupported: {error}")
            continue
        measure_costs(model, flags.tools)
        compare(name, model, flags.peer, flags.kernels, flags.rounds)


if __name__ == "__main__":
    main()
