"""Timing each dot's variants, and keeping the winners in a file."""

from __future__ import annotations

import concurrent.futures
import dataclasses
import itertools
import json
import math
import os
import pathlib
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from scaleloom import _core
from scaleloom._compile import CompiledPlan, compile, import_compiler
from scaleloom._cudnn import offer_installed_cudnn
from scaleloom._device import Device, choose_device

_VERSION = 1
# A variant wins only if it takes at most this fraction of the default's time.
_MARGIN = 0.97
_KEY = ("chip", "activations", "weights", "acc", "batch", "m", "n", "k")

# One dot to tune. It has every member of `_KEY` except the chip.
Problem = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Trial:
    """A function of one dot, pinned to one variant."""

    kernel: str
    tile: list[int]
    splits: int
    is_default: bool
    predicted_us: float | None
    fingerprint: str
    source: str
    is_library: bool = False

    @property
    def name(self) -> str:
        tile = f"-{'x'.join(map(str, self.tile))}" if self.tile else ""
        return self.kernel + tile + (f"-split{self.splits}" if self.splits > 1 else "")

    def save(self, folder: pathlib.Path, target: str) -> pathlib.Path:
        path = folder / f"{self.name}.slp"
        compile(self.source, target=target).save(path)
        return path


def list_trials(
    problem: Problem, target: str, limit: int = 0, *, rounds_result: bool = False
) -> list[Trial]:
    """The variants to time, most promising first: up to `limit`, or all if that is 0.

    The default and cuDNN come first. After them two lists alternate, both by predicted time:
    each kernel's best variants with and without a split of K, and all the others.
    """
    text = import_compiler().list_trials(json.dumps(problem), target, rounds_result)
    trials = [Trial(**fields) for fields in json.loads(text)]
    trials.sort(key=lambda t: (not t.is_default, not t.is_library, t.predicted_us or math.inf))
    firsts = {(t.kernel, t.splits > 1): t.name for t in reversed(trials)}.values()
    certain = [t for t in trials if t.is_default or t.is_library]
    others = trials[len(certain) :]
    turns = itertools.zip_longest(
        [t for t in others if t.name in firsts], [t for t in others if t.name not in firsts]
    )
    return [*certain, *(t for pair in turns for t in pair if t)][: limit or None]


def _round_up(rows: int) -> int:
    return 1 << (rows - 1).bit_length()


def _list_problems(plan: CompiledPlan, rows: Sequence[int]) -> Iterator[Problem]:
    """The plan's distinct dots. A dynamic M gives one for each power of two, up to its bound."""
    seen, wanted = set(), set(map(_round_up, rows))
    for dot, is_dynamic, least_rows in json.loads(plan._compilation.tunable_dots()):
        powers = [1 << bit for bit in range(_round_up(dot["m"]).bit_length())]
        for power in powers if is_dynamic else powers[-1:]:
            key = json.dumps({**dot, "m": power}, sort_keys=True)
            if key not in seen and power >= least_rows and (not wanted or power in wanted):
                seen.add(key)
                yield {**dot, "m": min(power, dot["m"])}


def _read_entries(path: pathlib.Path) -> list[dict[str, Any]]:
    if not path.exists():
        return []
    try:
        document = json.loads(path.read_bytes())
        if document["scaleloom_tuning"] == _VERSION:
            return [{"acc": "f32", "batch": [], **entry} for entry in document["entries"]]
    except (KeyError, RecursionError, TypeError, ValueError):
        pass
    raise _core.Error(f"'{path}' is no tuning file of this release, and is left as it is")


def _write_entries(path: pathlib.Path, entries: list[dict[str, Any]]) -> None:
    lines = ",".join(f"\n  {json.dumps(entry)}" for entry in entries)
    text = f'{{"scaleloom_tuning": {_VERSION}, "entries": [{lines}\n]}}\n'
    _core.write_file(os.fspath(path), text.encode(), [])


def _race(trials: list[Trial], device: Device, rounds: int) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder, concurrent.futures.ThreadPoolExecutor() as pool:
        paths = pool.map(lambda trial: trial.save(pathlib.Path(folder), device.target), trials)
        return list(json.loads(device._handle.race(list(map(str, paths)), rounds))["entrants"])


def choose_winners(
    trials: Sequence[Trial], results: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Each kernel's fastest variant, if that beats the default, which is the first trial.

    We keep one for each kernel because a dot with a dynamic M cannot use every kernel.
    """
    default, winners = results[0]["us"], dict[str, dict[str, Any]]()
    timed = [pair for pair in zip(trials, results, strict=True) if pair[1]["status"] == "ok"]
    for trial, result in sorted(timed, key=lambda pair: pair[1]["us"]):
        if result["us"] <= _MARGIN * default and trial.kernel not in winners:
            winners[trial.kernel] = {
                "kernel": trial.kernel,
                **({"tile": trial.tile} if trial.tile else {}),
                **({"splits": trial.splits} if trial.splits else {}),
                "us": round(result["us"], 3),
                "default": trials[0].name,
                "default_us": round(default, 3),
                "kernels": trial.fingerprint,
            }
    return list(winners.values())


def _describe(problem: Problem) -> str:
    return "{activations} x {weights}, m = {m}, n = {n}, k = {k}".format(**problem)


def _tabulate(trials: Sequence[Trial], results: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    for trial, result in zip(trials, results, strict=True):
        if result["status"] != "ok":
            yield f"  {trial.name:40} {result['status']}: {result['reason']}"
            continue
        share = (
            "the default" if trial.is_default else f"{result['us'] / results[0]['us']:.2f} of it"
        )
        yield f"  {trial.name:40} {result['us']:10.1f} us, {share}"


def tune(
    source: Any,
    path: str | os.PathLike[str],
    *,
    device: str | Device = "cuda",
    rows: Sequence[int] = (),
    variants: int = 8,
    rounds: int = 9,
    log: Callable[[str], None] = lambda line: None,
    **options: Any,
) -> list[dict[str, Any]]:
    """Times up to `variants` ways to run each dot of `source`, and gives those that won.

    They replace what the file at `path` has for the same dots, as each is done. `rows` limits
    the values of M. `source` and further options go to `compile`.
    """
    if min(rounds, variants, *rows) < 1:
        raise _core.Error("the rounds, the variants and the rows must be positive")
    if options.get("backend") or options.get("kernel"):
        raise _core.Error("the tuner tries every kernel; name one when you compile with its file")
    file = pathlib.Path(path)
    entries = _read_entries(file)
    plan = compile(source, device=device, **options)
    target = plan.report["target"]
    kind = {"sm": "cuda", "gf": "hip"}.get(target[:2], "cpu")
    if (gpu := choose_device(device, kind, target)) is None:
        raise _core.Error("only a GPU's kernels can be tuned")
    if gpu.target != target:
        raise _core.Error(f"the target is {target}, but {gpu.name} is {gpu.target}")
    if gpu.is_simulated:
        warnings.warn("the simulator's times mean nothing, and so do its winners", stacklevel=2)
    if not (problems := list(_list_problems(plan, rows))):
        raise _core.Error("there is no dot to tune, whose weights are fixed at load")
    offer_installed_cudnn()
    _write_entries(file, entries)

    won: list[dict[str, Any]] = []
    for problem in problems:
        log(_describe(problem))
        trials = list_trials(problem, target, variants)
        results = _race(trials, gpu, rounds)
        for line in _tabulate(trials, results):
            log(line)
        for trial, result in zip(trials, results, strict=True):
            if result["status"] == "wrong":
                message = f"{trial.name} is wrong for {_describe(problem)}: {result['reason']}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        fields = {**problem, "chip": target, "m": _round_up(problem["m"])}
        key = {name: fields[name] for name in _KEY}
        place = {"device": gpu.name, "simulated": gpu.is_simulated}
        winners = [key | winner | place for winner in choose_winners(trials, results)]
        entries = [old for old in entries if any(old.get(name) != key[name] for name in _KEY)]
        entries += winners
        won += winners
        _write_entries(file, entries)
    return won
