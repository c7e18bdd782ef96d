"""Runs the fuzz targets. Their seeds are the small files that the tests write."""

import argparse
import concurrent.futures
import hashlib
import os
import pathlib
import re
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).parents[2]
WORK = ROOT / "build" / "fuzz"
# The files that seed each target, and the most bytes that it is given.
TARGETS = {
    "stablehlo": ("*.mlir", 4_000),
    "safetensors": ("*.safetensors", 30_000),
    "gguf": ("*.gguf", 150_000),
    "npy": ("*.npy", 1_000),
    "config": ("*config.json", 4_000),
    "plan": ("*.slp", 30_000),
    "ptx": ("*.ptx", 60_000),
    "layout": ("*.layout", 1_000),
    "extent": ("*.extent", 600),
    "tuning": ("*tun*.json", 4_000),
}
MAX_SEEDS = 300
LAYOUTS = [
    "q4_0\nqsi4c32p4x8scalef16",
    "si4, scales = [f32 per [1, *]]\nqsi4cxp8x8",
    "f32, round = bf16\nrepeat r/8 { bias f16 per * / 4; align 8; pad 3; codes f32 [c, r] }",
    "ui6, zero = 32, scales = [si8 per [1, 16]], offset = [f16 per [4, 32]]\n"
    "repeat c/32 { codes ui4 [c/8, r, c%4, c/4%2]; high_bits ui2; scales si8 per 16; "
    "scales f16 per 32 [c, r] }",
]
EXTENTS = ["2*b*t + 1", "floordiv(t + 3, 4)^2 - mod(s, 8)", "min(b, max(t, 5)) >= 2", "a*b == -(c)"]
# libMLIR is not instrumented, and shares containers and allocators with code that is.
SANITIZERS = {"ASAN_OPTIONS": "allow_user_poisoning=0:detect_container_overflow=0"}


def write_seed_files(folder):
    tests = [f"test/EndToEnd/test_{name}.py" for name in ("checkpoints", "structure", "jax")]
    tests += ["test/EndToEnd/test_models.py::test_gguf", "test/EndToEnd/test_custom_calls.py"]
    tests += ["test/EndToEnd/test_families.py::test_refused_config"]
    pytest = [sys.executable, "-m", "pytest", "-q", "-n", "auto", f"--basetemp={folder}"]
    subprocess.run([*pytest, *tests], cwd=ROOT, stdout=subprocess.DEVNULL)
    for case in (ROOT / "test/EndToEnd/cases").glob("[sp]*[48e]/pretty.mlir"):
        for chip in ("sm_90a", "sm_100a", "sm_120a"):
            flags = [f"--target={chip}", "--backend=nvvm", "--emit=asm"]
            output = folder / f"{case.parent.name}-{chip}.ptx"
            subprocess.run([ROOT / "build/bin/sl-compile", case, *flags, "-o", output], check=True)
    for index, text in enumerate(LAYOUTS):
        (folder / f"{index}.layout").write_text(text)
    for index, text in enumerate(EXTENTS):
        (folder / f"{index}.extent").write_text(text)


def gather_seeds():
    with tempfile.TemporaryDirectory() as scratch:
        write_seed_files(pathlib.Path(scratch))
        for target, (pattern, limit) in TARGETS.items():
            paths = [*pathlib.Path(scratch).rglob(pattern), *(ROOT / "test").rglob(pattern)]
            files = {path.read_bytes() for path in paths if path.is_file()}
            parts = {part for file in files for part in file.split(b"// -----")}
            seeds = {hashlib.sha1(part).hexdigest(): part for part in parts if len(part) <= limit}
            (WORK / "corpus" / target).mkdir(parents=True)
            for name in sorted(seeds)[:MAX_SEEDS]:
                (WORK / "corpus" / target / name).write_bytes(seeds[name])


def fuzz(target, seconds):
    """Returns whether it found nothing."""
    findings, log = WORK / "findings" / target, WORK / f"{target}.log"
    findings.mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={seconds}", f"-max_len={TARGETS[target][1]}", "-timeout=30"]
    command = [WORK / "bin/sl-fuzz", f"--{target}", *flags, f"-artifact_prefix={findings}/"]
    with log.open("w") as output:
        status = subprocess.run(
            [*command, WORK / "corpus" / target, *(ROOT / "test/Fuzz/Findings").glob(target)],
            stderr=output,
            env=os.environ | SANITIZERS,
        ).returncode
    ending = re.findall(r"^(?:Done|SUMMARY).*", log.read_text(errors="replace"), re.MULTILINE)
    print(f"{target}: {ending[-1] if ending else 'failed'}; see {log}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="for each target")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"unknown targets: {', '.join(unknown)}")
    if not (WORK / "corpus").exists():
        gather_seeds()
    with concurrent.futures.ThreadPoolExecutor(arguments.jobs) as pool:
        results = pool.map(lambda name: fuzz(name, arguments.seconds), arguments.targets or TARGETS)
        sys.exit(not all(list(results)))


if __name__ == "__main__":
    main()
