"""The ways back out of our dialect, each run by something other than our own compiler."""

import ctypes
import re
import subprocess

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest
from harness import (
    BIN,
    E8M0,
    F32,
    LLVM,
    TYPES,
    Program,
    assert_same,
    assert_within,
    expect_error,
    parameters,
    succeed,
    tensor_type,
    type_of,
)
from jax.interpreters import mlir
from jaxlib.mlir import ir
from operands import FORMATS, Operand
from test_cases import CASES, Case
from test_kernels import dot_program

PLUGIN = BIN.parent / "lib" / "ScaleloomPlugin.so"
TO_LLVM = (
    "func.func(sl-expand-narrow-floats, llvm-request-c-wrappers),"
    "one-shot-bufferize{bufferize-function-boundaries "
    "function-boundary-type-conversion=identity-layout-map},"
    "convert-linalg-to-loops, expand-strided-metadata, lower-affine, convert-scf-to-cf,"
    "convert-to-llvm, reconcile-unrealized-casts"
)


def leave(program, exit, options="", *before):
    text = succeed(
        "sl-opt", program.source, *before, f"--sl-host-pipeline=exit={exit} {options}"
    ).stdout
    assert not re.search(r"[!# ]sl\.(?!weight|unsigned|max_m)", text)
    return text


def interpret(program, text):
    """The interpreter runs linalg by a path that shares nothing with its sl ops."""
    program.source.write_text(text)
    return program.interpret()


def get_bound(lhs, rhs):
    return lhs.magnitudes @ rhs.magnitudes.swapaxes(-1, -2) * 2.0**-19


def multiply(lhs, rhs):
    return lhs.values @ rhs.values.swapaxes(-1, -2)


def make_small_operands(lhs, rhs, batch=()):
    rng = np.random.default_rng([*f"{lhs} {rhs}".encode()])
    k = 2 * np.lcm.reduce([FORMATS[lhs].k_multiple, FORMATS[rhs].k_multiple, 8])
    return (
        Operand.random(rng, FORMATS[lhs], (*batch, 3, k), swizzled=rng.random() < 0.5),
        Operand.random(rng, FORMATS[rhs], (19, k), swizzled=rng.random() < 0.5),
    )


@pytest.mark.parametrize("name", FORMATS)
def test_dot_as_linalg(tmp_path, name):
    lhs, rhs = make_small_operands(name, "mxfp8" if len(name) % 2 else name, batch=(2,))
    program, _ = dot_program(tmp_path, lhs, rhs)
    assert_within(
        interpret(program, leave(program, "linalg"))[0], multiply(lhs, rhs), get_bound(lhs, rhs)
    )


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("mxfp4", "floor"),
        ("mxfp8", "round_up"),
        ("mxfp8_e5m2", "xla"),
        ("nvfp4", "nearest"),
        ("int8_channel", "nearest"),
        ("int4_g128", "nearest"),
        ("q4_0", "ggml"),
        ("q8_0", "ggml"),
    ],
)
def test_quantize_as_linalg(tmp_path, name, rule):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((9, 256)) * 2.0 ** rng.integers(-12, 8, (9, 1))).astype(F32)
    x[1], x[2], x[3] = 0, x[2] * 2.0**-125, rng.integers(-24, 25, 256) / 4
    x[4, 5], x[5, 40] = np.nan, -np.inf
    result = Operand.random(rng, FORMATS[name], x.shape, swizzled=True)
    text = f"""func.func @main(%x: {type_of(x)}) -> ({type_of(x)}, {type_of(result.parts[1])}) {{
      %q = sl.quantize %x rule = {rule} : {type_of(x)} -> {result.type}
      %v = sl.dequantize %q : {result.type} -> {type_of(x)}
      %p:{len(result.parts)} = sl.disassemble %q
          : {result.type} -> {", ".join(map(type_of, result.parts))}
      return %v, %p#1 : {type_of(x)}, {type_of(result.parts[1])}
    }}"""
    program = Program(tmp_path, text, [x], [F32, result.parts[1].dtype])
    expected = program.interpret()
    for got, part in zip(interpret(program, leave(program, "linalg")), expected, strict=True):
        assert_same(got, part)


class Library:
    """Lowered by stock mlir-opt and clang, and called through MLIR's C interface."""

    def __init__(self, folder, text):
        def run(*command, text):
            done = subprocess.run(command, input=text, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        self.signatures = dict(re.findall(r"func.func @(\w+)\(.*\) -> (.*) \{", text))
        passes = f"--pass-pipeline=builtin.module({TO_LLVM})"
        plugin = [f"--load-{kind}-plugin={PLUGIN}" for kind in ("dialect", "pass")]
        text = run(LLVM / "mlir-opt", *plugin, passes, text=text)
        text = run(LLVM / "mlir-translate", "--mlir-to-llvmir", text=text)
        runtime = [f"-L{PLUGIN.parent}", f"-Wl,-rpath,{PLUGIN.parent}", "-lscaleloom", "-lm"]
        runtime += [
            f"-L{LLVM.parent}/lib",
            f"-Wl,-rpath,{LLVM.parent}/lib",
            "-lmlir_c_runner_utils",
        ]
        path = folder / "model.so"
        run(LLVM / "clang", "-w", "-shared", "-fPIC", "-xir", "-", "-o", path, *runtime, text=text)
        self.library = ctypes.CDLL(path)

    def call(self, name, *arguments):
        """Takes arrays or descriptors, and returns descriptors."""

        def describe(array):
            strides = [stride // array.itemsize for stride in array.strides]
            return np.int64([array.ctypes.data, array.ctypes.data, 0, *array.shape, *strides])

        types = re.findall(r"tensor<((?:[\d?]+x)*)", self.signatures[name])
        ends = np.cumsum([3 + 2 * shape.count("x") for shape in types])
        results = np.zeros(ends[-1], np.int64)
        given = [each if each.dtype == np.int64 else describe(each) for each in arguments]
        self.library[f"_mlir_ciface_{name}"](
            *(ctypes.c_void_p(each.ctypes.data) for each in (results, *given))
        )
        return np.split(results, ends[:-1])

    @staticmethod
    def read(descriptor):
        shape = descriptor[3 : 3 + len(descriptor[3:]) // 2]
        return np.ctypeslib.as_array(
            ctypes.cast(int(descriptor[1]), ctypes.POINTER(ctypes.c_float)), shape
        )


def dense(parts):
    return [np.require(part, requirements="C") for part in parts]


@pytest.mark.parametrize("exit", ["linalg", "micro-kernels"])
@pytest.mark.parametrize(
    ("lhs", "rhs"),
    [("f32", "nvfp4"), ("q8_0", "q6_k"), ("mxfp8", "fp8_tiles"), ("fp8_tiles", "q4_1")],
)
def test_prepare_and_run_natively(tmp_path, lhs, rhs, exit):
    lhs, rhs = make_small_operands(lhs, rhs, batch=(2,))
    program, weights = dot_program(tmp_path, lhs, rhs)
    text = leave(program, exit, "weight-args=" + ",".join(map(str, weights)))
    assert ("slDotRun" in text) == (exit == "micro-kernels")
    library, left, right = Library(tmp_path, text), dense(lhs.parts), dense(rhs.parts)
    state = library.call("prepare", *right)
    for _ in range(2):
        (y,) = library.call("run", *left, *state)
        assert_within(library.read(y), multiply(lhs, rhs), get_bound(lhs, rhs))


@pytest.mark.parametrize("exit", ["linalg", "micro-kernels"])
@pytest.mark.parametrize("activations", ["exact", "nvfp4"])
def test_a_host_has_several_dynamic_extents(tmp_path, exit, activations):
    rng = np.random.default_rng(0)
    w = Operand.random(rng, FORMATS["mxfp4"], (40, 64))
    text = f"""func.func @main(%other: tensor<?x64xf32>, %x: tensor<?x64xf32>,
        %y: tensor<?x40xf32>, {parameters(w.parts)}) -> tensor<?x40xf32> {{
      {w.assemble("%w", 0)[0]}
      %v = sl.dequantize %w : {w.type} -> tensor<40x64xf32>
      %e = tensor.empty() : tensor<64x40xf32>
      %t = linalg.transpose ins(%v : tensor<40x64xf32>) outs(%e : tensor<64x40xf32>)
          permutation = [1, 0]
      %sum = linalg.matmul ins(%x, %t : tensor<?x64xf32>, tensor<64x40xf32>)
          outs(%y : tensor<?x40xf32>) -> tensor<?x40xf32>
      return %sum : tensor<?x40xf32>
    }}"""
    library = Library(
        tmp_path, leave(Program(tmp_path, text, []), exit, f"activations={activations}")
    )
    # NVFP4 holds these exactly.
    x, y = rng.choice(F32([-6, 0.5, 3]), (7, 64)), rng.standard_normal((7, 40), F32)
    x[:, ::16] = 6
    expected = x @ w.values.T + y
    (got,) = library.call("main", np.zeros((2, 64), F32), x, y, *dense(w.parts))
    assert_within(library.read(got), expected, (abs(x) @ abs(w.values).T + abs(y)) * 2.0**-19)


@pytest.mark.parametrize("batch", [1, 2])
def test_tosa_in_a_plan(tmp_path, batch):
    rng = np.random.default_rng(0)
    lhs, rhs = (
        Operand.random(rng, FORMATS["mxfp4"], shape) for shape in ((2, 5, 64), (batch, 9, 64))
    )
    inputs = lhs.parts + rhs.parts
    text = f"""func.func @main({parameters(inputs)}) -> tensor<2x5x9xf32> {{
      %y = tosa.matmul_t_block_scaled %a0, %a1, %a2, %a3
          {{block_size = #tosa.block_size<BLOCK_SIZE_32>}}
          : ({", ".join(map(type_of, inputs))}) -> tensor<2x5x9xf32>
      return %y : tensor<2x5x9xf32>
    }}"""
    for (y,) in Program(tmp_path, text, inputs).everywhere():
        assert_within(y, multiply(lhs, rhs), get_bound(lhs, rhs))


@pytest.mark.parametrize(
    "spec", ["mk,nk->mn", "km,kn->nm", "bmk,bkn->bmn", "mbk,nk->bnm", "k,nk->n", "nk,mk->nm"]
)
def test_linalg_contractions(tmp_path, spec):
    """The operand with `n` is dequantized; the other is plain."""
    rng, sizes = np.random.default_rng(0), {"b": 2, "m": 3, "n": 5, "k": 32}
    dims = re.split(",|->", spec)
    x_dims, w_dims = sorted(dims[:2], key=lambda each: "n" in each)
    x, start = (rng.standard_normal([sizes[d] for d in each], F32) for each in (x_dims, dims[2]))
    codes = rng.integers(-128, 128, [sizes[d] for d in w_dims], np.int8)
    scales = rng.standard_normal(sizes["n"], F32)
    wide = tensor_type(codes.shape, "f32")

    def describe(loops, *operands, kept):
        maps = ", ".join(
            f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in operands
        )
        kinds = ", ".join('"parallel"' if loop in kept else '"reduction"' for loop in loops)
        return f"{{indexing_maps = [{maps}], iterator_types = [{kinds}]}}"

    ins = [("%a0", type_of(x)), ("%w", wide)][:: 1 if x_dims == dims[0] else -1]
    text = f"""func.func @main({parameters([x, codes, scales, start])}) -> {type_of(start)} {{
      %e = tensor.empty() : {wide}
      %w = linalg.generic {describe(w_dims, w_dims, "n", w_dims, kept=w_dims)}
          ins(%a1, %a2 : {type_of(codes)}, {type_of(scales)}) outs(%e : {wide}) {{
      ^bb0(%c: i8, %s: f32, %o: f32):
        %0 = arith.sitofp %c : i8 to f32
        %1 = arith.mulf %0, %s : f32
        linalg.yield %1 : f32
      }} -> {wide}
      %y = linalg.generic {describe(sorted(set("".join(dims))), *dims, kept=dims[2])}
          ins({ins[0][0]}, {ins[1][0]} : {ins[0][1]}, {ins[1][1]}) outs(%a3 : {type_of(start)}) {{
      ^bb0(%a: f32, %b: f32, %sum: f32):
        %0 = arith.mulf %a, %b : f32
        %1 = arith.addf %0, %sum : f32
        linalg.yield %1 : f32
      }} -> {type_of(start)}
      return %y : {type_of(start)}
    }}"""
    program = Program(tmp_path, text, [x, codes, scales, start])
    assert [dot["fallback"] for dot in program.compile()["dots"]] == [False]
    expected = np.einsum(f"{x_dims},{w_dims},n->{dims[2]}", x, codes.astype(float), scales) + start
    assert_within(program.run()[0], expected, 1e-5 * abs(expected).max())


def multiply_like_cudnn(lhs, rhs, lhs_scales, rhs_scales, dtype):
    def dequantize(codes, scales):
        *batch, rows, columns = scales.shape
        assert rows == codes.shape[-2] and rows % 128 == columns % 4 == 0
        block = 32 if scales.dtype == E8M0 else 16
        # XLA:CPU would flush the smallest E8M0 to zero.
        tiles = scales.astype(F32).reshape(-1, rows // 128, columns // 4, 32, 4, 4)
        plain = tiles.transpose(0, 1, 4, 3, 2, 5).reshape(*batch, rows, columns)
        # Like cuDNN, this lets a NaN in the padding through.
        spoiled = 0 * plain.sum(-1, keepdims=True)
        return codes.astype(F32) * jnp.repeat(plain, block, -1)[..., : codes.shape[-1]] + spoiled

    product = dequantize(lhs, lhs_scales) @ dequantize(rhs, rhs_scales).swapaxes(-1, -2)
    return product.astype(dtype), jnp.zeros(0, np.uint8)


def run_on_xla(text, name, arguments):
    """jaxlib parses and verifies the text. XLA:CPU runs it, with JAX standing in for cuDNN."""

    def get_spec(type):
        return jax.ShapeDtypeStruct(type.shape, TYPES[str(type.element_type)])

    with mlir.make_ir_context(), ir.Location.unknown():
        module, calls = ir.Module.parse(text), []
        symbols = ir.SymbolTable(module.operation)
        if name != "main":
            symbols.set_symbol_name(symbols[name], "main")
        for function in module.body:
            calls += [op for op in function.regions[0].blocks[0] if "blockScaledDot" in str(op)]
        for index, call in enumerate(calls):
            dtype = get_spec(call.results[0].type).dtype
            lowered = jax.jit(multiply_like_cudnn, static_argnums=4).lower(
                *(get_spec(each.type) for each in call.operands), dtype
            )
            callee = mlir.merge_mlir_modules(
                module, f"cudnn{index}", ir.Module.parse(lowered.as_text())
            )
            with ir.InsertionPoint(call):
                stand_in = ir.Operation.create(
                    "func.call",
                    [each.type for each in call.results],
                    list(call.operands),
                    {"callee": ir.FlatSymbolRefAttr.get(callee)},
                )
            call.results[0].replace_all_uses_with(stand_in.results[0])
            call.operation.erase()
        backend = jax.extend.backend.get_backend()
        executable = backend.compile_and_load(str(module), backend.devices()[:1])
    return executable.execute([jax.device_put(each) for each in arguments])


def read_inputs(case, text):
    """In the types of the signature, of which .npy files keep only the bits."""
    types = re.findall(r"tensor<(?:\d+x)*(\w+)>", re.search(r"@main\((.*?)\) ->", text)[1])
    names = {"i8": "si8", "i32": "si32", "i4": "si4"}
    paths = [flag.removeprefix("--input=") for flag in case.program.inputs]
    return [
        np.load(path).view(TYPES[names.get(t, t)]) for path, t in zip(paths, types, strict=True)
    ]


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_back_to_xla(tmp_path, folder):
    case = Case(tmp_path, folder)
    source = case.program.source.read_text()
    text = leave(case.program, "stablehlo", case.options)
    assert "__op$block_scaled_dot" not in text
    assert "__cudnn$blockScaledDot" in text or "block_scaled_dot" not in source
    inputs = read_inputs(case, source)
    if not case.weights:
        results = run_on_xla(text, "main", inputs)
    else:
        state = run_on_xla(text, "prepare", [inputs[index] for index in case.weights])
        others = [each for index, each in enumerate(inputs) if index not in case.weights]
        results = run_on_xla(text, "run", [*others, *state])
    # XLA:CPU flushes subnormals.
    if folder.name != "fault_e8m0_extremes":
        case.check([np.asarray(each).view(case.expected.dtype) for each in results])


def test_xla_gets_no_swizzle_that_is_not_needed(tmp_path):
    def count_swizzles(name, function):
        case = Case(tmp_path, CASES[0].parent / name)
        text = leave(case.program, "stablehlo", case.options)
        return text.split(f"@{function}(")[1].split("func.func")[0].count("stablehlo.transpose")

    assert count_swizzles("scaled_matmul_nvfp4", "prepare") == 1
    assert count_swizzles("scaled_matmul_nvfp4", "run") == 1
    assert count_swizzles("unswizzle_then_scaled_matmul", "prepare") == 0


def test_a_dot_that_cudnn_cannot_take_is_dequantized(tmp_path):
    lhs, rhs = make_small_operands("bf16", "q4_1", batch=(2,))
    program, _ = dot_program(tmp_path, lhs, rhs)
    lowered = succeed("sl-opt", program.source, "--sl-host-pipeline=exit=stablehlo")
    assert "falling back to dequantize" in lowered.stderr
    inputs = [*lhs.parts, rhs.codes.view(TYPES["si4"]), *rhs.parts[1:]]
    with jax.enable_x64():
        (y,) = run_on_xla(lowered.stdout, "main", inputs)
    assert_within(np.asarray(y), multiply(lhs, rhs), get_bound(lhs, rhs))


def test_what_has_no_stablehlo_form_is_refused(tmp_path):
    program, _ = dot_program(tmp_path, *make_small_operands("f32", "mxfp8"))
    flag = "--sl-host-pipeline=exit=stablehlo activations=mxfp8"
    expect_error("has no StableHLO form here", "sl-opt", program.source, flag)
