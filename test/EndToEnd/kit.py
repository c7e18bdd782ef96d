"""Writes a folder with which a machine that has a GPU, and no LLVM, checks and times itself."""

import argparse
import concurrent.futures
import importlib.util
import json
import lzma
import pathlib
import shutil
import subprocess
import tarfile
import tempfile

import numpy as np
import scaleloom
from gpu import ALL_CHIPS, multiply
from harness import BIN, LLVM, PTX_SIMULATOR, ROOT, Program
from operands import FORMATS, Format, Operand, swizzle
from scaleloom._compiler import get_bytes_per_microsecond
from scaleloom._tuner import list_trials
from test_cases import CASES, Case
from test_gpu_dots import KERNELS, SCALED, make_ragged
from test_gpu_graphs import NOT_FOR_CUDNN
from test_kernels import dot_program
from test_models import TINY, open_model

SCRIPTS = ROOT / "benchmarks" / "gpu"
MAX_BYTES = 64 << 20

# As `--activations=int8` makes them.
INT8 = "si8, scales = [f32 per [1, 32]]"
OPERANDS = FORMATS | {INT8: Format("si8", (("f32", 1, 32),))}
# Llama-8B's projections: q and o, k and v, gate and up, and down.
SHAPES = [(4096, 4096), (1024, 4096), (14336, 4096), (4096, 14336)]
ROWS = [1, 8, 16, 64, 256, 4096]
# The tokens of a call, and those before it.
ATTENTION_CALLS = [(1, 128), (1, 4096), (128, 0), (4096, 0)]
MODEL_CALLS = [(1, 128), (1, 4096), (128, 0), (256, 3840)]
ATTENTION = """func.func @main(%q: !q, %k: !k, %v: !k) -> !q
    attributes {{nn.context = {context}, sl.max_m = {chunk}}} {{
  %y = nn.attention %q, %k, %v scale {scale:.8f} : !q, !k
  return %y : !q
}}"""

_spec = importlib.util.spec_from_file_location("random_model", SCRIPTS / "random_model.py")
random_model = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(random_model)


def list_pairs(chip):
    """A weight-only model's formats, a GGUF model's, and those of the chip's own instructions."""
    own = [] if chip == "sm_90a" else [("nvfp4", "nvfp4")]
    return [("bf16", "nvfp4"), (INT8, "q4_0"), *own]


def name_pair(pair):
    return "-".join("int8" if name == INT8 else name for name in pair)


def describe_dot(pair, m, n, k):
    return {"activations": pair[0], "weights": pair[1], "m": m, "n": n, "k": k}


def save_trials(trials, folder, chip):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return list(pool.map(lambda trial: trial.save(folder, chip), trials))


class Kit:
    def __init__(self, folder, targets):
        self.folder, self.target, self.chips = folder, f"--target={targets}", targets.split(",")
        self.own = "rocdl" if targets.startswith("gfx") else "nvvm"
        self.backends = ["rocdl"] if self.own == "rocdl" else ["nvvm", "cudnn"]
        self.cases = []
        self.make_folder("bench")
        programs = [BIN / "sl-run", BIN / "sl-plan-bench"]
        programs += [BIN / "sl-gpu-bench", PTX_SIMULATOR] * (self.own == "nvvm")
        for path in filter(pathlib.Path.exists, programs):
            subprocess.run([LLVM / "llvm-strip", path, "-o", folder / path.name], check=True)
        for name in ("check", "compare", "random_model", "torch_peer"):
            shutil.copy(SCRIPTS / f"{name}.py", folder)

    def finish(self):
        """Gives the kit's size."""
        for plan in list(self.folder.glob("checks/*/*.slp")):
            plan.with_suffix(".xz").write_bytes(lzma.compress(plan.read_bytes(), preset=1))
            plan.unlink()
        timed = {case["chip"] for case in self.cases if case["kind"] == "race"}
        index = {"targets": self.chips, "timed_targets": sorted(timed), "cases": self.cases}
        (self.folder / "kit.json").write_text(json.dumps(index, indent=1))
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def make_folder(self, name):
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    def list_check(self, plan, *, sanitize=False, suffix="", **fields):
        name = f"{plan.parent.name} {plan.stem}{suffix}"
        case = {"kind": "check", "plan": str(plan.relative_to(self.folder)), **fields}
        self.cases.append({"name": name, "part": "check", **case})
        for tool in ("memcheck", "racecheck") if sanitize and self.own == "nvvm" else ():
            self.cases.append(
                {"name": f"{name} {tool}", "part": "sanitizer", "sanitizer": tool, **case}
            )

    def add(self, program, expected, bound, plans, weights=()):
        np.save(
            program.folder / "expected.npy",
            expected.astype(np.float64 if expected.itemsize == 2 else expected.dtype),
        )
        np.save(program.folder / "bound.npy", np.float64(bound))
        for name, flags in plans.items():
            program.plan = program.folder / f"{name}.slp"
            program.compile(self.target, *flags, weights=weights)
            self.list_check(program.plan)

    def add_case(self, source):
        case = Case(self.make_folder(f"checks/{source.name}"), source)
        backends = [self.own] if source.name in NOT_FOR_CUDNN else self.backends
        plans = {name: [f"--backend={name}"] for name in backends}
        self.add(case.program, case.expected, case.bound, plans, case.weights)

    def add_ragged(self, seed, pair, kernel):
        operands = make_ragged(seed, pair, "tensor_core" if kernel not in KERNELS else kernel)
        program, _ = dot_program(self.make_folder(f"checks/{kernel}-{'-'.join(pair)}"), *operands)
        self.add(program, *multiply(*operands), {self.own: [f"--kernel={kernel}"]})

    def add_model(self):
        folder, logits = self.make_folder("checks/llama"), np.load(TINY / "logits.npy")
        weights = shutil.copytree(TINY, folder / "weights")
        program = open_model(folder, weights, np.load(TINY / "tokens.npy"))
        plans = {
            f"chunks-of-{size}": [f"--backend={self.own}", f"--max-m={size}"] for size in (1, 17)
        }
        self.add(program, logits, 5e-5 * abs(logits).max(), plans)
        # A token at a time, as the runtime's own graphs.
        self.list_check(program.plan, sanitize=True, suffix=" decoding", flags=["--chunk=1"])

    def add_variants(self, chip, pair, m, n, k, limit=0):
        """The first variants of a dot, against NumPy."""
        folder = self.make_folder(f"checks/{chip}-{name_pair(pair)}-{m}-{n}-{k}")
        trials = list_trials(describe_dot(pair, m, n, k), chip, limit)
        rng = np.random.default_rng([m, n, k])
        x = Operand.random(rng, OPERANDS[pair[0]], (m, k))
        w = Operand.random(rng, OPERANDS[pair[1]], (n, k))
        parts = x.parts
        if "swizzled" in trials[0].source:
            parts[1] = swizzle(parts[1], 0)
        self.add(Program(folder, trials[0].source, [*parts, *w.parts]), *multiply(x, w), {})
        seen = set()
        for trial, plan in zip(trials, save_trials(trials, folder, chip), strict=True):
            kind = (trial.kernel, trial.splits > 1)
            self.list_check(plan, sanitize=kind not in seen, chip=chip)
            seen.add(kind)

    def pack(self, name, plans):
        """A dot's plans differ little, and so shrink well together."""
        archive = self.folder / "bench" / f"{name}.tar.xz"
        with tarfile.open(archive, "w:xz") as files:
            for plan in plans:
                files.add(plan, plan.name)
        return str(archive.relative_to(self.folder))

    def list_race(self, part, name, chip, work, *flags, **fields):
        case = {"name": name, "part": part, "kind": "race", "chip": chip, "work": work}
        self.cases.append({**case, "flags": flags, **fields})

    def list_torch(self, part, name, chip, work, sizes):
        arguments = [work, *(",".join(map(str, some)) for some in sizes)]
        case = {"name": f"PyTorch {name}", "part": part, "kind": "torch", "chip": chip}
        self.cases.append({**case, "arguments": arguments})

    def add_bandwidth(self, chip, size=1 << 30):
        self.list_race("dots", "bandwidth", chip, {"bytes": 2 * size}, f"--copy={size}")

    def add_bench(self, chip, pair, m, n, k, limit=0):
        name = f"{name_pair(pair)}-{m}-{n}-{k}"
        trials = list_trials(describe_dot(pair, m, n, k), chip, limit, rounds_result=True)
        with tempfile.TemporaryDirectory() as folder:
            archive = self.pack(f"{chip}-{name}", save_trials(trials, pathlib.Path(folder), chip))
        size = n * k * (16.5 / 16 if "8" in pair[1] else 9 / 16)
        self.list_race(
            "dots",
            name,
            chip,
            {"bytes": size, "flop": 2 * m * n * k},
            archive=archive,
            plans={trial.name: trial.predicted_us for trial in trials},
            **({"peers": name.replace("-", ",")} if self.own == "nvvm" else {}),
        )

    def save_sequence(self, name, chip, source, **options):
        """Its checkpoint's path is not kept, as the kit writes its own."""
        with tempfile.TemporaryDirectory() as folder:
            plan = pathlib.Path(folder, "ours.slp")
            scaleloom.compile(source, target=chip, kv_cache="f16", **options).save(plan)
            return self.pack(f"{chip}-{name}", [plan])

    def add_attention(self, chip, calls=ATTENTION_CALLS, heads=32, key_heads=8, size=128):
        types = f"!q = tensor<?x{heads}x{size}xf32>\n!k = tensor<?x{key_heads}x{size}xf32>\n"
        for tokens, depth in calls:
            name, context = f"attention-{tokens}-after-{depth}", tokens + depth
            chunk = max(tokens, min(depth, 256))
            source = types + ATTENTION.format(context=context, chunk=chunk, scale=size**-0.5)
            cache = 4 * context * key_heads * size
            flop = 4 * heads * size * tokens * (depth + (tokens + 1) / 2)
            self.list_race(
                "attention",
                name,
                chip,
                {"bytes": cache, "flop": flop},
                f"--extent={tokens}",
                f"--depth={depth}",
                archive=self.save_sequence(name, chip, source),
                plans={"ours": cache / get_bytes_per_microsecond(chip) if tokens == 1 else None},
            )
        sizes = [(*call, heads, key_heads, size) for call in calls]
        self.list_torch("attention", "attention", chip, "attention", sizes)

    def add_random_model(self, chip, sizes=random_model.LLAMA_8B, calls=MODEL_CALLS):
        """As `scaleloom generate` compiles it. Its first call is also timed the slower ways."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = pathlib.Path(scratch, "model")
            weights = random_model.write_model(folder, sizes, is_hollow=True)
            context = max(map(sum, calls))
            archive = self.save_sequence(
                "model", chip, folder, activations="bf16", max_context=context
            )
        per_token = 4 * sizes["num_hidden_layers"] * sizes["num_key_value_heads"]
        switches = ["GRAPHS"] + ["DEPENDENT_LAUNCH"] * (self.own == "nvvm")
        runs = [(call, None) for call in calls] + [(calls[0], switch) for switch in switches]
        for (tokens, depth), switch in runs:
            read = weights + per_token * sizes["head_dim"] * (depth + tokens)
            self.list_race(
                "model",
                f"model-{tokens}-after-{depth}" + (f" with no {switch.lower()}" if switch else ""),
                chip,
                {"tokens": tokens, "bytes": read},
                f"--extent={tokens}",
                f"--depth={depth}",
                archive=archive,
                plans={"ours": read / get_bytes_per_microsecond(chip) if tokens == 1 else None},
                model=sizes,
                environment={f"SCALELOOM_{switch}": "0"} if switch else {},
            )


def add_checks(kit, chips, limit):
    for case in CASES:
        kit.add_case(case)
    for seed, pair in enumerate(SCALED):
        dl = ["dot4" if "4" in pair[0][-1] else "dot2", "fma", "small_m"]
        for kernel in dl if kit.own == "rocdl" else KERNELS:
            kit.add_ragged(seed, pair, kernel)
    kit.add_model()
    for chip in chips:
        for pair in list_pairs(chip):
            for m in (5, 13, 75):
                kit.add_variants(chip, pair, m, 200, 2304, limit)


def add_timings(kit, chip, limit):
    kit.add_bandwidth(chip)
    for n, k in SHAPES:
        for pair in list_pairs(chip):
            print(f"{chip}: {name_pair(pair)}, N = {n}, K = {k}", flush=True)
            for m in ROWS:
                kit.add_bench(chip, pair, m, n, k, limit)
        kit.list_torch("dots", f"{n}-{k}", chip, "dot", [(m, n, k) for m in ROWS])
    kit.add_attention(chip)
    kit.add_random_model(chip)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=pathlib.Path, help="it must not exist yet")
    add("--target", help="by default it checks all of NVIDIA's chips, and times the first")
    add("--variants", type=int, default=12, help="the most for each dot (default: 12)")
    add("--only-bench", action="store_true")
    add("--only-checks", action="store_true")
    flags = parser.parse_args()
    if flags.folder.exists():
        parser.error(f"{flags.folder} exists already")
    kit = Kit(flags.folder, flags.target or ",".join(ALL_CHIPS))
    timed = kit.chips if flags.target else kit.chips[:1]
    if not flags.only_bench:
        add_checks(kit, timed, flags.variants)
    for chip in [] if flags.only_checks else timed:
        add_timings(kit, chip, flags.variants)
    size = kit.finish()
    print(
        f"Copy {flags.folder} ({size >> 20} MB) to the machine with the GPU, and run its check.py"
    )
    if size > MAX_BYTES:
        print(f"For under {MAX_BYTES >> 20} MB, name fewer targets or --variants")


if __name__ == "__main__":
    main()
