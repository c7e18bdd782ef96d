"""What `cmake --install` and CPack write, used from outside the checkout."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from harness import BIN, DOUBLES, LLVM, ROOT, assert_within
from test_docs import BLOCK
from test_models import TINY
from test_released import LINEAR_RESULT, RELEASES

BUILD = BIN.parent
# The fixtures are slow, so one worker takes every test.
pytestmark = pytest.mark.xdist_group("install")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build_project(source, folder, prefix, *options):
    source = shutil.copytree(source, folder / "source")
    compilers = [f"-DCMAKE_C_COMPILER={LLVM}/clang", f"-DCMAKE_CXX_COMPILER={LLVM}/clang++"]
    options += (f"-DCMAKE_PREFIX_PATH={prefix}", *compilers)
    run("cmake", "-GNinja", source, "-B", folder, *options)
    run("cmake", "--build", folder)
    return folder


def check_tools(folder, scratch):
    model = shutil.copytree(TINY, scratch / "model")
    run(folder / "sl-compile", "model", "-o", "model.slp", cwd=scratch)
    run(folder / "sl-run", "model.slp", "--input=model/tokens.npy", "--output=y.npy", cwd=scratch)
    expected = np.load(model / "logits.npy")
    assert_within(np.load(scratch / "y.npy"), expected, 2e-5 * abs(expected).max())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


def test_nothing_points_back(prefix):
    for path in [*prefix.glob("lib/cmake/*/*"), *prefix.glob("lib/pkgconfig/*")]:
        text = path.read_text().replace(str(LLVM.parent), "")
        assert str(ROOT) not in text and str(prefix.parent) not in text, path
    for path in [*prefix.glob("bin/*"), *prefix.glob("lib/*.so")]:
        text = run(LLVM / "llvm-readelf", "--dynamic", path).replace(str(LLVM.parent), "")
        assert str(ROOT) not in text, path


def test_tools(prefix, tmp_path):
    check_tools(prefix / "bin", tmp_path)


def test_another_compiler(prefix, tmp_path):
    toy = build_project(ROOT / "examples" / "embed", tmp_path, prefix)
    assert run(toy / "toy-model") == "128 of 128 results are right\n"
    routed = run(toy / "toyc", toy / "source" / "model.mlir", "--routed")
    prepare, rest = routed.split("func.func @prepare")[1].split("func.func @run")
    assert prepare.count("sl.relayout") == routed.count("sl.relayout") == 2
    assert "#sl.layout<toy_tiles>" in prepare and '"toy.softsign"' in rest
    assert re.findall(r'backend = "(\w+)"', routed) == ["toy", "cpu"]
    lowered = run(toy / "toyc", toy / "source" / "model.mlir", "--lowered")
    assert '"toy.tile_dot"' in lowered and re.findall(r'backend = "(\w+)"', lowered) == ["cpu"]


def test_pass_plugin(prefix, tmp_path):
    """The tutorial's, linked in the other ways that a user might try."""
    page = (ROOT / "docs" / "tutorials" / "test-a-rewrite.md").read_text()
    files = {name: text for name, _, text in BLOCK.findall(page) if name}
    files["CMakeLists.txt"] += """
        add_library(Static MODULE SquareTiles.cpp)
        target_link_libraries(Static PRIVATE Scaleloom::Dialect)
        add_library(Shared MODULE SquareTiles.cpp)
        target_link_libraries(Shared PRIVATE Scaleloom::PassPlugin ${Scaleloom_PLUGIN})"""
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    built = build_project(tmp_path, tmp_path / "built", prefix)
    ours = prefix / "lib" / "ScaleloomPlugin.so"
    sl_opt, stock = (
        [prefix / "bin" / "sl-opt"],
        [LLVM / "mlir-opt", f"--load-dialect-plugin={ours}"],
    )
    for tool, plugin in ((sl_opt, "Static"), (sl_opt, "Shared"), (stock, "Shared")):
        flags = [f"--load-pass-plugin={built}/lib{plugin}.so", "-p", "builtin.module(square-tiles)"]
        assert run(*tool, tmp_path / "tiles.mlir", *flags).count("sl.tile = [64, 64]") == 1


def test_each_cmake_target(prefix, tmp_path):
    run("ctest", "--output-on-failure", cwd=build_project(ROOT / "test/Install", tmp_path, prefix))


@RELEASES
def test_released_headers(prefix, folder):
    for header in (folder / "headers.txt").read_text().split():
        assert (prefix / "include" / header).is_file(), header


@RELEASES
def test_released_programs(prefix, tmp_path, folder):
    has_simulator = DOUBLES.exists()
    extra = "-DEXTRA_TARGETS=" + "Simulator" * has_simulator
    built = build_project(folder / "programs", tmp_path, prefix, extra)
    plan = tmp_path / "linear.slp"
    chips = [("host", "cpu fma"), *[("sm_120a", "nvvm tensor_core")] * has_simulator]
    for chip, kernel in chips:
        printed = run(built / "compile", built / "source" / "linear.mlir", chip, plan)
        assert printed.startswith(kernel + "\n{") and '"scale_relayouts"' in printed
        for runtime in ("Runtime", "RuntimeStatic"):
            assert run(built / f"run-{runtime}", plan, *[chip] * (chip != "host")) == LINEAR_RESULT


def test_pkg_config(prefix, tmp_path):
    example = ROOT / "examples" / "embed_runtime"
    found = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
    flags = run("pkg-config", "--cflags", "--libs", "scaleloom", env=found).split()
    run(LLVM / "clang", example / "run_plan.c", *flags, f"-Wl,-rpath,{prefix}/lib", cwd=tmp_path)
    run(prefix / "bin" / "sl-compile", example / "linear.mlir", "-o", "linear.slp", cwd=tmp_path)
    assert run(tmp_path / "a.out", cwd=tmp_path) == "32 64\n"


def test_language_server(prefix):
    text = (
        "func.func private @f(!sl.scaled<4x40, #sl.format<mxfp4>, scales = #sl.layout<row_major>>)"
    )
    messages = [
        '{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {}}}',
        '{"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {"textDocument": '
        f'{{"uri": "test:///a.mlir", "languageId": "mlir", "version": 1, "text": "{text}"}}}}}}',
        '{"jsonrpc": "2.0", "id": 1, "method": "shutdown"}',
        '{"jsonrpc": "2.0", "method": "exit"}',
    ]
    answer = run(
        prefix / "bin" / "sl-lsp-server",
        "--lit-test",
        input="".join(f"{each}\n// -----\n" for each in messages),
    )
    assert re.search(r'"message": ".*40.*32', answer), answer


@pytest.mark.skipif(
    not shutil.which("dpkg-shlibdeps") or not LLVM.is_relative_to("/usr"),
    reason="unsupported: not built from Debian's packages",
)
def test_debian_package(tmp_path):
    run(
        "cpack",
        "--config",
        BUILD / "CPackConfig.cmake",
        "-B",
        tmp_path,
        "-DCPACK_DEBIAN_COMPRESSION_TYPE=zstd",
    )
    (package,) = tmp_path.glob("scaleloom_*.deb")
    depends = set(re.findall(r"(?:^|, )([^ ,\n]+)", run("dpkg-deb", "-f", package, "Depends")))
    assert {"libc6", "libllvm22", "libmlir-22", "libstdc++6", "lld-22"} <= depends
    run("dpkg-deb", "-x", package, tmp_path / "root")
    check_tools(tmp_path / "root" / "usr" / "bin", tmp_path)
