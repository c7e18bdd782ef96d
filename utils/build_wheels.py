"""Writes the two manylinux wheels: scaleloom, and scaleloom-runtime."""

import argparse
import collections
import os
import pathlib
import re
import subprocess
import sys
import tempfile

ROOT = pathlib.Path(__file__).parents[1]
# A distribution's libLLVM links Z3 for clang's analyzer, and libxml2 for Windows' manifests. With
# ICU they would be a fifth of the wheel. These patterns match their functions.
UNUSED_LIBRARIES = {"libz3": "Z3_", "libxml2": "_*xml"}
# Each function has a section of its own, so that a tool keeps only what it uses.
SETTINGS = {
    "CMAKE_CXX_FLAGS_RELEASE": "-O2 -DNDEBUG -ffunction-sections -fdata-sections",
    **{
        f"CMAKE_{kind}_LINKER_FLAGS_RELEASE": "-Wl,--gc-sections,--icf=safe"
        for kind in ("EXE", "MODULE", "SHARED")
    },
    "SCALELOOM_BUNDLE_LLD": "ON",
}


def run(*command: str | pathlib.Path, **environment: str) -> str:
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def write_stand_ins(llvm: pathlib.Path, folder: pathlib.Path) -> None:
    """For each unused library, one of the same name whose functions abort."""
    library = llvm / "lib" / "libLLVM.so"
    needed = re.findall(r"NEEDED.*\[(.*)\]", run(llvm / "bin/llvm-readelf", "--dynamic", library))
    imports = run(llvm / "bin/llvm-nm", "--dynamic", "--undefined-only", "-j", library).split()
    for soname in needed:
        if not (pattern := UNUSED_LIBRARIES.get(soname.split(".")[0])):
            continue
        source, versions = "#include <stdlib.h>\n", collections.defaultdict(list)
        for name, _, version in (
            each.partition("@") for each in imports if re.match(pattern, each)
        ):
            source += f"void {name}(void) {{ abort(); }}\n"
            if version:
                versions[version].append(f"{name};")
        script = "".join(f"{key} {{ {' '.join(names)} }};\n" for key, names in versions.items())
        (folder / "stand_in.c").write_text(source)
        (folder / "versions").write_text(script or "{ global: *; };")
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{soname},--version-script,{folder}/versions"]
        run(llvm / "bin/clang", *flags, folder / "stand_in.c", "-o", folder / soname)


def build_wheel(project: pathlib.Path, llvm: pathlib.Path, output: pathlib.Path) -> None:
    defines = SETTINGS | {"MLIR_DIR": f"{llvm}/lib/cmake/mlir"}
    settings = [f"-Ccmake.define.{name}={value}" for name, value in defines.items()]
    # Both share a build folder, so the runtime compiles once.
    settings += [f"-Cbuild-dir={ROOT}/build/wheel", "--no-build-isolation", "--no-deps"]
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "pip", "wheel", *settings, "-w", scratch, project)
        (plain,) = pathlib.Path(scratch).glob("*.whl")
        write_stand_ins(llvm, pathlib.Path(scratch))
        repair = ["-m", "auditwheel", "repair", "--zip-compression-level=9", f"-w{output}"]
        run(
            sys.executable,
            *repair,
            plain,
            AUDITWHEEL_LD_LIBRARY_PATH=f"{scratch}:{llvm}/lib",
            PATH=f"{pathlib.Path(sys.executable).parent}:{os.environ['PATH']}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("llvm", type=pathlib.Path, help="the prefix of LLVM and MLIR")
    parser.add_argument("output", type=pathlib.Path, nargs="?", default=ROOT / "build" / "dist")
    flags = parser.parse_args()
    for project in (ROOT, ROOT / "python" / "runtime"):
        build_wheel(project, flags.llvm.resolve(), flags.output)
    for wheel in sorted(flags.output.glob("scaleloom*.whl")):
        print(f"{wheel}: {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
