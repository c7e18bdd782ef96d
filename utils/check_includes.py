#!/usr/bin/env python3
"""Checks that includes point one way, and that each installed header compiles alone."""

import argparse
import concurrent.futures
import fnmatch
import graphlib
import os
import pathlib
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence

# A layer may include those that it names, and whatever they may. A key also covers the folders
# below it that have no key of their own.
RUNTIME = {
    "support": "",
    "layout": "support",
    "abi": "layout",
    "cpu": "abi",
    "weights": "cpu",
    "weight_tools": "weights",
    "core": "weights",
    "timing": "core",
    "cuda": "core",
    "hip": "core",
    "collectives": "core",
    "capi": "collectives cuda hip",
}
SIMULATOR = {"common": "", "amdgcn": "common", "ptx": "common"}
# A folder of lib/ and its twin in include/scaleloom/ are one layer.
COMPILER = {
    "Dialect/SL/IR": "",
    "Dialect/NN/IR": "Dialect/SL/IR",
    "Dialect/StableHLO": "",
    "Dialect/Kernel/IR": "Dialect/NN/IR Dialect/SL/IR",
    "Dialect/Plan/IR": "Dialect/Kernel/IR",
    "Dialect/SL/Utils": "Dialect/NN/IR Dialect/SL/IR",
    "Dialect/Kernel/Utils": "Dialect/Kernel/IR Dialect/SL/Utils",
    "Interpreter": "Dialect/SL/Utils",
    "Models": "Dialect/SL/Utils",
    "Target": "Dialect/Kernel/Utils Dialect/Plan/IR",
    "Backend": "Target",
    "Backend/CPU": "Backend",
    "Backend/Cudnn": "Backend",
    # Our kernels for block-scaled MMAs take what cuDNN's do.
    "Backend/GPU": "Backend/Cudnn Dialect/Plan/IR",
    "Backend/Cudnn/Lowering": "Backend/GPU",
    "Backend/NVVM": "Backend/GPU",
    "Backend/ROCDL": "Backend/GPU",
    # Raising evaluates tables and indices.
    "Dialect/SL/Transforms": "Interpreter Target",
    "Dialect/NN/Transforms": "Target",
    "Dialect/Kernel/Transforms": "Target",
    "Dialect/Plan/Transforms": "Dialect/Plan/IR",
    "Conversion": "Backend/Cudnn Dialect/Plan/IR Dialect/SL/Transforms",
    "CodeGen": "Dialect/SL/Transforms",
    "Serializer": "Backend/Cudnn CodeGen Dialect/Plan/IR",
    "Pipelines": "Conversion Dialect/Kernel/Transforms Dialect/NN/Transforms "
    "Dialect/Plan/Transforms Dialect/StableHLO Models Serializer",
    "CAPI": "Pipelines",
    "Plugin": "Pipelines",
}
# Released paths that only include their successor. They are in no layer, so nothing of ours may
# include them.
FORWARDERS = {
    f"include/scaleloom/{name}.h"
    for name in ("Import/LanguageModel", "Target/Cudnn", "Target/KernelRules", "Target/PlanEmitter")
}
TABLES = {"runtime": RUNTIME, "simulator": SIMULATOR, "lib": COMPILER}

# What the other parts may include of the runtime, and no more. The first match holds.
USES_OF_RUNTIME = {
    "lib/Dialect/*/IR": "layout",
    "lib/*": "support layout abi weights",
    "simulator/*": "support layout abi",
}
# Further headers that a layer may include. A simulator implements the drivers' function tables.
SINGLE_HEADERS = {
    "lib/Dialect/SL/IR": "runtime/support/Spelling.h",
    "simulator/amdgcn": "runtime/hip/Driver.h",
    "simulator/ptx": "runtime/cuda/Cudnn.h runtime/cuda/Driver.h runtime/cuda/Simulator.h",
}
# The layers of the public headers. The runtime's C headers only declare, so they count as its ABI.
PUBLIC_FOLDERS = {
    "include/scaleloom-c": "lib/CAPI",
    "include/scaleloom": "lib",
    "runtime/include/scaleloom/Layout": "runtime/layout",
    "runtime/include/scaleloom/detail": "runtime/layout",
    "runtime/include/scaleloom": "runtime/abi",
}
SEARCH_PATH = ["include", "runtime/include", "runtime", "simulator", "."]
# The "#" is optional, since TableGen's includes have none.
INCLUDE = re.compile(r'\s*#?\s*include\s*(["<])([^">]+)[">]')


def find_layer(path: pathlib.PurePath) -> str | None:
    """The file's layer, such as "runtime/cpu". None if it is in no layer."""
    if str(path) in FORWARDERS:
        return None
    for public, twin in PUBLIC_FOLDERS.items():
        if path.is_relative_to(public):
            path = twin / path.relative_to(public)
            break
    part, *rest = path.parts
    for folder in pathlib.PurePath(*rest).parents:
        for key in TABLES.get(part, ()):
            if fnmatch.fnmatchcase(str(folder), key):
                return f"{part}/{key}"
    return None


def list_allowed() -> dict[str, set[str]]:
    """The layers that each may include. Raises CycleError if a table has a cycle."""
    allowed: dict[str, set[str]] = {}
    for part, table in TABLES.items():
        graph = {f"{part}/{key}": [f"{part}/{use}" for use in table[key].split()] for key in table}
        for layer in graphlib.TopologicalSorter(graph).static_order():
            allowed[layer] = {layer}.union(*(allowed[use] for use in graph[layer]))
    for layer, uses in allowed.items():
        matches = (names for key, names in USES_OF_RUNTIME.items() if fnmatch.fnmatch(layer, key))
        uses.update(f"runtime/{name}" for name in next(matches, "").split())
    return allowed


def resolve(
    root: pathlib.Path, source: pathlib.Path, name: str, is_quoted: bool
) -> pathlib.PurePath | None:
    """The file that an include names, relative to `root`. None if it is not ours."""
    folders = [source.parent] * is_quoted + [root / folder for folder in SEARCH_PATH]
    paths = [pathlib.Path(os.path.normpath(folder / name)) for folder in folders]
    found = [path for path in paths if path.is_file()]
    # A generated header is not in the tree, but its folder is.
    found += [path for path in paths if is_quoted and path.parent.is_dir()]
    return pathlib.PurePath(os.path.relpath(found[0], root)) if found else None


def check_direction(root: pathlib.Path) -> Iterator[str]:
    allowed = list_allowed()
    files = (path for part in ("include", *TABLES) for path in (root / part).rglob("*"))
    for source in sorted(path for path in files if path.suffix in (".c", ".cpp", ".h", ".td")):
        shown = source.relative_to(root)
        if str(shown) in FORWARDERS:
            continue
        if not (layer := find_layer(shown)):
            yield f"{shown}: its folder is in no layer; add it to utils/check_includes.py"
            continue
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if not (match := INCLUDE.match(line)):
                continue
            name = match[2]
            if target := resolve(root, source, name, is_quoted=match[1] == '"'):
                is_listed = str(target) in SINGLE_HEADERS.get(layer, "").split()
                if not is_listed and find_layer(target) not in allowed[layer]:
                    yield f"{shown}:{number}: {layer} may not include {target}"
            elif layer.startswith("runtime/") and re.match(r"(llvm|mlir)(-c)?/", name):
                yield f"{shown}:{number}: {layer} may not include {name}"


def check_headers(folder: pathlib.Path, compiler: str, system: Sequence[str]) -> Iterator[str]:
    """Compiles to an object, as ccache keeps no result of -fsyntax-only."""
    launcher = ["ccache"] if shutil.which("ccache") else []
    flags = [f"-I{folder}", *(f"-isystem{path}" for path in system)]
    headers = sorted(folder.rglob("*.h"))
    if not headers:
        yield f"{folder} holds no headers"

    def compile_alone(header: pathlib.Path) -> str:
        is_c = header.parent.name in ("scaleloom", "scaleloom-c")
        language = ["-xc", "-std=c17"] if is_c else ["-xc++", "-std=c++20"]
        with tempfile.TemporaryDirectory() as scratch:
            command = [*launcher, compiler, *language, *flags, "-c", str(header)]
            done = subprocess.run(
                [*command, "-o", f"{scratch}/header.o"], capture_output=True, text=True
            )
        problem = f"{header.relative_to(folder)} does not compile alone:\n{done.stderr}"
        return problem if done.returncode else ""

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        yield from filter(None, pool.map(compile_alone, headers))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    checks = parser.add_subparsers(dest="check", required=True)
    direction = checks.add_parser("direction", help="each layer includes only those below it")
    direction.add_argument("folder", type=pathlib.Path, help="the root of the checkout")
    headers = checks.add_parser("headers", help="each header compiles alone")
    headers.add_argument("folder", type=pathlib.Path, help="an installed include folder")
    headers.add_argument("--compiler", default="clang")
    headers.add_argument("--system", action="append", default=[], help="MLIR's include folder")
    flags = parser.parse_args()
    folder = flags.folder.resolve()
    if flags.check == "direction":
        problems = list(check_direction(folder))
    else:
        problems = list(check_headers(folder, flags.compiler, flags.system))
    for problem in problems:
        print(problem, file=sys.stderr)
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
