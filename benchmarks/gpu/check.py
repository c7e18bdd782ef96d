#!/usr/bin/env python3
"""Checks the plans of this folder on the GPU, and then times them.

It stops before nine minutes are over, and goes on from there when it is run again. Each case's
result is added to results.jsonl at once. It exits with 1 if a case has failed, or else with 3 if
cases are left.

It needs only Python 3.10, and NVIDIA's driver or HIP's runtime. cuDNN, cuBLAS, PyTorch and
compute-sanitizer are used where they are installed.
"""

import argparse
import contextlib
import functools
import json
import lzma
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from compare import find_fault
from random_model import write_model

KIT = pathlib.Path(__file__).resolve().parent
RESULTS = KIT / "results.jsonl"
# In the order in which they run, with the seconds that one case may take.
PARTS = {"check": 60, "dots": 240, "attention": 120, "model": 420, "sanitizer": 180}
TIMED = ["dots", "attention", "model"]
LEFT_OVER = 3

Case = Mapping[str, Any]
Result = dict[str, Any]


class Runner:
    """Runs each case in a child, so that a fault or a hang costs only that case."""

    def __init__(self, device: str, scratch: pathlib.Path) -> None:
        self.device, self.scratch, self.deadline = device, scratch, 0.0

    def spawn(
        self, command: Sequence[object], environment: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        words = list(map(str, command))
        with subprocess.Popen(
            words,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env={**os.environ, **(environment or {})},
            start_new_session=True,
        ) as child:
            try:
                output = child.communicate(timeout=max(self.deadline - time.monotonic(), 0))
            except BaseException:
                # Kill the whole group, since compute-sanitizer starts a child of its own.
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
                raise
        return subprocess.CompletedProcess(words, child.returncode, *output)

    def describe_device(self) -> Result:
        self.deadline = time.monotonic() + 60
        child = self.spawn([KIT / "sl-plan-bench", f"--device={self.device}"])
        if child.returncode != 0:
            sys.exit(f"check.py: error: cannot open the GPU: {child.stderr.strip()}")
        found = json.loads(child.stdout)
        return {key: found[key] for key in ("device", "chip", "simulated")}

    def run(self, case: Case, seconds: float) -> Result:
        """Raises subprocess.TimeoutExpired."""
        self.deadline = time.monotonic() + seconds
        kinds = {"check": self.check, "race": self.race, "torch": self.time_torch}
        return kinds[case["kind"]](case)

    def check(self, case: Case) -> Result:
        plan, output = KIT / case["plan"], self.scratch / "result.npy"
        # Unpack it in place, since a model's plan finds its weights relative to its own folder.
        plan.write_bytes(lzma.decompress(plan.with_suffix(".xz").read_bytes()))
        inputs = sorted(plan.parent.glob("in*.npy"), key=lambda path: int(path.stem[2:]))
        command = [KIT / "sl-run", plan, f"--device={self.device}", f"--output={output}"]
        command += [*case.get("flags", []), *(f"--input={path}" for path in inputs)]
        if tool := case.get("sanitizer"):
            path = (
                f"{os.environ.get('PATH', '')}:{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/bin"
            )
            if not (program := shutil.which("compute-sanitizer", path=path)):
                return {"status": "unsupported", "reason": "compute-sanitizer is not installed"}
            if self.device != "cuda":
                return {"status": "unsupported", "reason": "compute-sanitizer needs a real GPU"}
            command = [program, f"--tool={tool}", "--error-exitcode=1", *command]
        child = self.spawn(command)
        if "the plan needs cuDNN" in child.stderr and child.returncode != 0:
            return {"status": "unsupported", "reason": child.stderr.strip()}
        if child.returncode != 0:
            return describe_failure(child)
        if not (fault := find_fault(output, plan.parent)):
            return {"status": "ok", **({"warning": child.stderr.strip()} if child.stderr else {})}
        kept = KIT / "failures" / f"{case['name'].replace(' ', '.')}.npy"
        kept.parent.mkdir(exist_ok=True)
        shutil.move(output, kept)
        return {"status": "FAILED", "reason": fault, "output": str(kept.relative_to(KIT))}

    @functools.cached_property
    def cublas_obstacle(self) -> str:
        """Why cuBLAS cannot be timed here; empty if it can."""
        if self.device != "cuda":
            return "it needs one of NVIDIA's GPUs"
        if not (KIT / "sl-gpu-bench").exists():
            return "the kit was made without cuBLAS"
        child = self.spawn([KIT / "sl-gpu-bench", "--help"])
        return child.stderr.strip() if child.returncode != 0 else ""

    def write_weights(self, sizes: Mapping[str, int]) -> pathlib.Path:
        folder, draft = self.scratch / "model", self.scratch / "draft"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            write_model(draft, sizes)
            draft.rename(folder)
        return folder

    def race(self, case: Case) -> Result:
        program, flags, skipped = "sl-plan-bench", list(case["flags"]), []
        if "peers" in case and self.cublas_obstacle:
            reason = {"status": "unsupported", "reason": self.cublas_obstacle}
            skipped = [{"name": name, **reason} for name in ("cuBLASLt", "bf16 cuBLAS")]
        elif "peers" in case:
            program, flags = "sl-gpu-bench", [*flags, f"--peers={case['peers']}"]
        if "model" in case:
            flags.append(f"--weights={self.write_weights(case['model'])}")
        if self.device.startswith("sim"):
            flags.append("--rounds=1")
        predictions = case.get("plans", {})
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            plans = [pathlib.Path(folder, f"{name}.slp") for name in predictions]
            if plans:
                unpack(KIT / case["archive"], plans)
            command = [KIT / program, f"--device={self.device}", *flags, *plans]
            child = self.spawn(command, case.get("environment"))
        if child.returncode != 0:
            return describe_failure(child)
        entrants = json.loads(child.stdout)["entrants"] + skipped
        for entrant in entrants:
            entrant["predicted_us"] = predictions.get(entrant["name"])
        wrong = [entrant["name"] for entrant in entrants if entrant["status"] == "wrong"]
        verdict = {"status": "FAILED", "reason": f"wrong: {', '.join(wrong)}"} if wrong else {}
        return {"status": "ok", **verdict, "work": case["work"], "entrants": entrants}

    def time_torch(self, case: Case) -> Result:
        if self.device.startswith("sim"):
            return {"status": "unsupported", "reason": "PyTorch needs a real GPU"}
        child = self.spawn([sys.executable, KIT / "torch_peer.py", *case["arguments"]])
        if child.returncode != 0:
            return describe_failure(child) | {"status": "unsupported"}
        entrants = json.loads(child.stdout.splitlines()[-1])["entrants"]
        if any(entrant["status"] == "ok" for entrant in entrants):
            return {"status": "ok", "entrants": entrants}
        return {"status": "unsupported", "reason": f"PyTorch: {entrants[0]['reason']}"}


def unpack(archive: pathlib.Path, plans: Sequence[pathlib.Path]) -> None:
    with tarfile.open(archive) as files:
        for plan in plans:
            if member := files.extractfile(plan.name):
                plan.write_bytes(member.read())


def describe_failure(child: subprocess.CompletedProcess[str]) -> Result:
    text = (child.stdout + child.stderr).strip()[-4000:]
    return {"status": "FAILED", "reason": text or f"it ended with the status {child.returncode}"}


def read_results(device: Result) -> dict[str, Result]:
    """The results for this device, by case. A truncated line is skipped, so its case reruns."""
    results = {}
    for line in RESULTS.read_text().splitlines() if RESULTS.exists() else []:
        with contextlib.suppress(KeyError, TypeError, ValueError):
            result = json.loads(line)
            if result["status"] and all(result[key] == device[key] for key in device):
                results[result["case"]] = result
    return results


def append_result(result: Result) -> None:
    is_cut = RESULTS.exists() and RESULTS.read_bytes()[-1:] not in (b"", b"\n")
    with RESULTS.open("a") as file:
        file.write("\n" * is_cut + json.dumps(result) + "\n")


def tabulate(result: Result) -> Iterator[str]:
    reason = f": {result['reason']}" if "reason" in result else ""
    yield f"{result['case']}: {result['status']}{reason}"
    units = {"bytes": ("TB/s", 1e-6), "flop": ("TFLOPS", 1e-6), "tokens": ("tokens/s", 1e6)}
    for entrant in result.get("entrants", []):
        if entrant["status"] != "ok":
            yield f"  {entrant['name']:40} {entrant['status']}: {entrant['reason']}"
            continue
        figures = [f"{entrant['us']:10.1f} us"]
        if entrant.get("predicted_us"):
            figures.append(f"predicted {entrant['predicted_us']:.1f}")
        for kind, amount in result.get("work", {}).items():
            # cuBLAS's bf16 weights are larger than the case's.
            if kind != "bytes" or entrant["name"] != "bf16 cuBLAS":
                unit, factor = units[kind]
                figures.append(f"{factor * amount / max(entrant['us'], 1e-3):.2f} {unit}")
        yield f"  {entrant['name']:40} {', '.join(figures)}"


def run_cases(
    runner: Runner, cases: Sequence[Case], device: Result, seconds: float
) -> Iterator[Result]:
    """Records and yields the result of each case, until the time is up."""
    end = time.monotonic() + seconds
    for index, case in enumerate(cases):
        start, limit = time.monotonic(), PARTS[case["part"]]
        allowed = min(limit, end - start)
        try:
            result = runner.run(case, allowed)
        except subprocess.TimeoutExpired:
            # The run's time was up, not the case's. Leave it for the next run, where it goes first.
            if allowed < limit and index > 0:
                return
            result = {"status": "FAILED", "reason": f"it did not end in {allowed:.0f} seconds"}
        except OSError as error:
            result = {"status": "FAILED", "reason": str(error)}
        took = {"seconds": round(time.monotonic() - start, 2)}
        result = {"case": case["name"], "part": case["part"], **device, **result, **took}
        append_result(result)
        print("\n".join(tabulate(result)), flush=True)
        yield result
        if time.monotonic() >= end:
            return


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--device", default="", help="cuda, hip, sim or sim:TARGET (default: the kit's own kind)")
    add("--part", action="append", choices=PARTS, help="only these parts")
    add("--bench", action="store_true", help=f"only the parts {', '.join(TIMED)}")
    add("--match", default="", help="only the cases with this text in their names")
    add("--again", action="store_true", help="also run the cases that have a result")
    add("--minutes", type=float, default=8.5, help="default: 8.5")
    add("--scratch", help="where the model's 6 GB may go (default: the temporary folder)")
    return parser.parse_args()


def main() -> int:
    flags, kit = parse_flags(), json.loads((KIT / "kit.json").read_text())
    name = flags.device or ("hip" if kit["targets"][0].startswith("gfx") else "cuda")
    parts = flags.part or (TIMED if flags.bench else list(PARTS))
    with tempfile.TemporaryDirectory(dir=flags.scratch) as scratch:
        runner = Runner(
            f"sim:{kit['targets'][0]}" if name == "sim" else name, pathlib.Path(scratch)
        )
        device = runner.describe_device()
        if device["chip"] not in kit["targets"]:
            sys.exit(f"check.py: error: make a kit with --target={device['chip']} for this GPU")
        note = "; its times mean nothing" if device["simulated"] else ""
        print(f"{device['device']}, {device['chip']}{note}", flush=True)
        cases = [
            case
            for part in PARTS
            for case in kit["cases"]
            if case["part"] == part and part in parts and flags.match in case["name"]
            if case.get("chip", device["chip"]) == device["chip"]
        ]
        if device["chip"] not in kit["timed_targets"] and set(parts) & set(TIMED):
            print(f"To time this GPU, make a kit with --target={device['chip']}")
        done = {} if flags.again else read_results(device)
        pending = [case for case in cases if case["name"] not in done]
        for result in run_cases(runner, pending, device, 60 * flags.minutes):
            done[result["case"]] = result

    statuses = [done.get(case["name"], {}).get("status") for case in cases]
    passed, failed, left = map(statuses.count, ("ok", "FAILED", None))
    summary = f"{passed} passed, {failed} failed, {statuses.count('unsupported')} unsupported"
    print(summary + (f"; {left} left, so run this again" if left else ""))
    return 1 if failed else LEFT_OVER if left else int(not passed)


if __name__ == "__main__":
    sys.exit(main())
