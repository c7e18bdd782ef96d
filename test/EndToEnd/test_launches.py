"""Norms and quantizers inside dots, dots that run as one, and what a layer launches."""

import json
import re
import types

import numpy as np
import pytest
from decoders import Decoder
from gpu import FAMILIES, compile_for, multiply, needs_device, needs_hip, run
from harness import BF16, F32, Program, assert_same, assert_within, parameters
from operands import FORMATS, Format, Operand
from test_models import open_model

NVIDIA = [pytest.param(chip, marks=[pytest.mark.cuda, needs_device]) for chip in FAMILIES]
AMD = pytest.param("gfx906", marks=[pytest.mark.hip, needs_hip])
CHIPS = [*NVIDIA, AMD]
# A float type, or a format with its rule and whether its global scale is given.
ACTIVATIONS = {
    "f32": "f32",
    "bf16": "bf16",
    "int8": (Format("si8", (("f32", 1, 32),)), "nearest", False),
    "int8_g128": (Format("si8", (("f32", 1, 128),)), "nearest", False),
    "q4_0": (FORMATS["q4_0"], "ggml", False),
    "mxfp8": (FORMATS["mxfp8"], "round_up", False),
    "nvfp4": (FORMATS["nvfp4"], "nearest", False),
    "nvfp4_calibrated": (FORMATS["nvfp4"], "nearest", True),
}


def on_chips(*items, first=0):
    """Each item, with the next of the chips."""
    chips = [CHIPS[(first + index) % len(CHIPS)] for index in range(len(items))]
    return [
        pytest.param(item, *chip.values, marks=chip.marks)
        for item, chip in zip(items, chips, strict=True)
    ]


class Norm:
    """An RMSNorm, and then a conversion or a quantizer. Its sums are exact in any order."""

    def __init__(self, rng, mode, m, k, layout="row_major"):
        x = rng.integers(-15, 16, (m, k)) * 2.0 ** rng.integers(-3, 4, (m, 1))
        self.inputs = [x.astype(BF16), rng.normal(1, 0.3, k).astype(F32), F32(0.003)]
        self.k, kind = k, ACTIVATIONS[mode]
        element = kind if isinstance(kind, str) else "f32"
        narrow = (
            "arith.truncf %v : f32 to bf16" if element == "bf16" else "arith.mulf %v, %one : f32"
        )
        self.type, self.name = f"tensor<?x{k}x{element}>", "%normal"
        self.text = f"""
          %c0 = arith.constant 0 : index
          %zero = arith.constant 0.0 : f32
          %one = arith.constant 1.0 : f32
          %size = arith.constant {k}.0 : f32
          %m = tensor.dim %a0, %c0 : tensor<?x{k}xbf16>
          %rows = tensor.empty(%m) : tensor<?xf32>
          %all = tensor.empty(%m) : tensor<?x{k}xf32>
          %out = tensor.empty(%m) : {self.type}
          %x = linalg.map {{arith.extf}} ins(%a0 : tensor<?x{k}xbf16>)
              outs(%all : tensor<?x{k}xf32>)
          %zeros = linalg.fill ins(%zero : f32) outs(%rows : tensor<?xf32>) -> tensor<?xf32>
          %sums = linalg.reduce ins(%x : tensor<?x{k}xf32>) outs(%zeros : tensor<?xf32>)
              dimensions = [1] (%e : f32, %s : f32) {{
            %square = arith.mulf %e, %e : f32
            %sum = arith.addf %s, %square : f32
            linalg.yield %sum : f32
          }}
          %roots = linalg.map ins(%sums : tensor<?xf32>) outs(%rows : tensor<?xf32>)
              (%s : f32, %o : f32) {{
            %mean = arith.divf %s, %size : f32
            %root = math.sqrt %mean : f32
            linalg.yield %root : f32
          }}
          %normal = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
              affine_map<(m, k) -> (m, k)>, affine_map<(m, k) -> (m)>,
              affine_map<(m, k) -> (k)>, affine_map<(m, k) -> (m, k)>]}}
              ins(%x, %roots, %a1 : tensor<?x{k}xf32>, tensor<?xf32>, tensor<{k}xf32>)
              outs(%out : {self.type}) {{
          ^bb0(%e : f32, %root : f32, %gamma : f32, %o : {element}):
            %unit = arith.divf %e, %root : f32
            %v = arith.mulf %unit, %gamma : f32
            %narrow = {narrow}
            linalg.yield %narrow : {element}
          }} -> {self.type}
        """
        if not isinstance(kind, str):
            format, rule, is_given = kind
            scaled = format.type(("?", k), layout)
            self.text += f"""%q = sl.quantize %normal {"global %a2" * is_given} rule = {rule}
                : {self.type}{", tensor<f32>" * is_given} -> {scaled}\n"""
            self.type, self.name = scaled, "%q"

    def make_program(self, folder, text, results, weights=(), dtypes=None):
        """`results` has the type of each, by its name."""
        inputs = [*map(np.asarray, self.inputs), *weights]
        arguments = re.sub(r"^(%a0: tensor<)\d+", r"\1?", parameters(inputs))
        listed = ", ".join(results.values())
        source = f"""func.func @main({arguments}) -> ({listed}) {{
          {self.text} {text}
          return {", ".join(results)} : {listed}
        }}"""
        return Program(folder, source, inputs, dtypes or [F32] * len(results))

    def make_values(self, folder):
        floats = f"tensor<?x{self.k}xf32>"
        if self.name == "%q":
            text = f"%y = sl.dequantize %q : {self.type} -> {floats}"
            return self.make_program(folder, text, {"%y": floats})
        dtypes = [BF16 if "bf16" in self.type else F32]
        return self.make_program(folder, "", {self.name: self.type}, dtypes=dtypes)

    def make_dots(self, folder, weights):
        """Returns the program, and the positions of the weights' arguments."""
        text, results, parts = "", {}, []
        for index, weight in enumerate(weights):
            assemble, name = weight.assemble(f"%w{index}", len(self.inputs) + len(parts))
            result = results[f"%y{index}"] = f"tensor<?x{weight.codes.shape[0]}xf32>"
            text += f"""{assemble}
              %y{index} = sl.dot {self.name}, {name} acc f32
                  : {self.type}, {weight.type} -> {result}
            """
            parts += weight.parts
        return self.make_program(folder, text, results, parts), range(1, 3 + len(parts))

    def check_dots(self, folder, weights, outputs):
        """The interpreter gives the left operand, and NumPy multiplies."""
        values = self.make_values(folder).interpret()[0].astype(np.float64)
        lhs = types.SimpleNamespace(values=values, magnitudes=abs(values), codes=values)
        for weight, output in zip(weights, outputs, strict=True):
            assert_within(output, *multiply(lhs, weight))


def choose_backend(chip):
    return "--backend=" + ("rocdl" if chip.startswith("gfx") else "nvvm")


def list_launches(program):
    """The label of each command that a call runs."""
    trace = program.folder / "trace.json"
    run(program, f"--profile={trace}")
    return [event["name"] for event in json.loads(trace.read_text())["traceEvents"]]


def draw_k(rng, mode):
    """Past two of a warp's segments, and ending inside one."""
    step = 128 if mode == "int8_g128" else 32
    return int(1024 + step * rng.integers(1, 512 // step))


@pytest.mark.parametrize(
    ("mode", "chip"),
    [
        *on_chips(*ACTIVATIONS),
        *(pytest.param(m, "gfx906", marks=AMD.marks) for m in ("f32", "int8", "nvfp4")),
    ],
)
def test_norm_and_three_dots_are_one_launch(tmp_path, mode, chip):
    rng = np.random.default_rng([*f"{mode} {chip}".encode()])
    k, m = draw_k(rng, mode), rng.integers(2, 5)
    weights = [
        Operand.random(rng, FORMATS[name], (rng.integers(20, 70), k))
        for name in ("nvfp4", "q8_0", "q4_1")
    ]
    norm = Norm(rng, mode, m, k)
    program, positions = norm.make_dots(tmp_path, weights)
    compile_for(program, chip, choose_backend(chip), "--max-m=4", weights=positions)
    outputs = run(program, seed=m)
    assert len(list_launches(program)) == 1
    norm.check_dots(tmp_path, weights, outputs)


@pytest.mark.parametrize("chip", NVIDIA[:1])
def test_joined_dots_split_k_on_their_own_counters(tmp_path, chip):
    rng = np.random.default_rng(4)
    weights = [Operand.random(rng, FORMATS[name], (150, 4096)) for name in ("q8_0", "q4_0", "q4_0")]
    norm = Norm(rng, "int8", 3, 4096)
    program, positions = norm.make_dots(tmp_path, weights)
    splits = iter((2, 1, 3))
    pinned = re.sub(
        "acc f32",
        lambda _: f'acc f32 {{sl.kernel = "small_m_mma_dot", sl.splits = {next(splits)}}}',
        program.source.read_text(),
    )
    program.source.write_text(pinned)
    compile_for(program, chip, "--max-m=4", weights=positions)
    assert len(list_launches(program)) == 1
    # A second call finds the counters as the first left them.
    outputs = [run(program, "--repeat=2", seed=seed) for seed in range(2)]
    for first, second in zip(*outputs, strict=True):
        assert_same(first, second)
    norm.check_dots(tmp_path, weights, outputs[0])


@pytest.mark.parametrize(("mode", "chip"), on_chips("int8", "nvfp4", first=-1))
def test_slow_sum_reads_through_the_prologue(tmp_path, mode, chip):
    """A NaN scale makes a kernel sum again slowly; gfx906 does so for its whole wave."""
    rng = np.random.default_rng(1)
    weight = Operand.random(rng, FORMATS["mxfp8"], (24, 64))
    weight.codes[3, 5] = np.nan
    norm = Norm(rng, mode, 2, 64)
    program, positions = norm.make_dots(tmp_path, [weight])
    compile_for(program, chip, choose_backend(chip), "--max-m=2", weights=positions)
    norm.check_dots(tmp_path, [weight], run(program))


@pytest.mark.parametrize(("mode", "chip"), on_chips("int8", "nvfp4", first=-1))
def test_each_branch_of_merged_dots(tmp_path, mode, chip):
    rng = np.random.default_rng(2)
    weights = [Operand.random(rng, FORMATS["nvfp4"], (n, 128)) for n in (40, 24)]
    program, positions = Norm(rng, mode, 1, 128).make_dots(tmp_path, weights)
    compile_for(program, chip, choose_backend(chip), "--max-m=24", weights=positions)
    (tmp_path / "reference").mkdir()
    for m in (1, 3, 8, 13, 24):
        norm = Norm(np.random.default_rng(2), mode, 1, 128)
        norm.inputs[0] = Norm(rng, mode, m, 128).inputs[0]
        norm.inputs[1] = np.load(tmp_path / "in1.npy")
        np.save(tmp_path / "in0.npy", norm.inputs[0])
        norm.check_dots(tmp_path / "reference", weights, run(program, seed=m))


@pytest.mark.parametrize(("mode", "chip"), on_chips(*ACTIVATIONS, first=1))
def test_norm_of_many_rows(tmp_path, mode, chip):
    rng = np.random.default_rng([*mode.encode()])
    k = draw_k(rng, mode) + 3072 * (mode == "bf16")
    program = Norm(rng, mode, 19, k).make_values(tmp_path)
    report = compile_for(program, chip, "--max-m=64")
    assert_same(run(program)[0], program.interpret()[0])
    # A global scale needs every row first.
    kernels = [
        launch["kernel"] for launch in report["launches"] if launch["kernel"] != "dequantize"
    ]
    assert kernels == ["store_rows", *["find_maxima", "quantize"] * (mode == "nvfp4")]


@pytest.mark.parametrize("chip", [NVIDIA[0], AMD])
def test_norm_pads_swizzled_scales_with_zeros(tmp_path, chip):
    norm = Norm(np.random.default_rng(3), "mxfp8", 5, 96, "swizzled_128x4")
    parts = {"%codes": "tensor<5x96xf8E4M3FN>", "%scales": "tensor<128x4xf8E8M0FNU>"}
    text = f"%codes, %scales = sl.disassemble %q : {norm.type} -> {', '.join(parts.values())}"
    program = norm.make_program(tmp_path, text, parts, dtypes=[np.uint8] * 2)
    source = re.sub(r"\(%m\)|%m = .*", "", program.source.read_text()).replace("?", "5")
    program.source.write_text(source.replace("tensor.empty :", "tensor.empty() :"))
    assert [launch["kernel"] for launch in compile_for(program, chip)["launches"]] == ["store_rows"]
    for got, expected in zip(run(program), program.interpret(), strict=True):
        assert_same(got, expected)


@pytest.mark.parametrize(("mode", "chip"), on_chips("bf16", "mxfp8", "nvfp4", "int8", "exact"))
def test_a_layer_decodes_in_six_launches(tmp_path, mode, chip):
    model = Decoder("qwen3" if mode == "bf16" else "llama3", num_hidden_layers=3)
    model.save_gguf(tmp_path / "model.gguf")
    program = open_model(tmp_path, tmp_path / "model.gguf", model.tokens[:1])
    # Each range of rows has its own kernels, and AMD's are slow to compile.
    compile_for(program, chip, f"--activations={mode}", f"--max-m={1 if chip == 'gfx906' else 24}")
    layers = [re.findall(r"blk\.(\d)", label) for label in list_launches(program)]
    assert layers.index(["2"]) - layers.index(["1"]) == 6
