"""Random chains of moves on scales mean the same before and after they are absorbed."""

import numpy as np
import pytest
from harness import E4M3, Program, assert_same, bits, tensor_type
from operands import random_codes, swizzle

NAN = 0x7F
SIZES = [(130, 7), (384, 12), (128, 4), (256, 8), (5, 3), (1, 6), (36, 10), (129, 1)]


class Chain:
    """Is built backwards: each step makes up a source from which its op gives the scales so far."""

    def __init__(self, rng, scales):
        self.rng, self.array, self.ops = rng, bits(scales), []

    def prepend(self, source, text, operands=""):
        types = [tensor_type(array.shape, "f8E4M3FN") for array in (source, self.array)]
        self.ops.insert(0, f"{text} : ({types[0]}{operands}) -> {types[1]}")
        self.array = source

    def reshape(self, shape):
        self.prepend(self.array.reshape(shape), "stablehlo.reshape %in")

    def transpose(self, order):
        source = self.array.transpose(np.argsort(order))
        self.prepend(source, f"stablehlo.transpose %in, dims = {list(map(int, order))}")

    def slice(self, shape, starts, steps):
        source = np.full(shape, NAN, np.uint8)
        sizes = zip(starts, self.array.shape, steps, strict=True)
        ranges = [(start, start + (size - 1) * step + 1, step) for start, size, step in sizes]
        source[tuple(slice(*r) for r in ranges)] = self.array
        self.prepend(
            source, "stablehlo.slice %in [" + ", ".join("{}:{}:{}".format(*r) for r in ranges) + "]"
        )

    def pad(self, high):
        """Unless a slice follows, the value becomes a real scale."""
        kept = tuple(slice(size - h) for size, h in zip(self.array.shape, high, strict=True))
        zeros = [0] * len(high)
        text = f"stablehlo.pad %in, %fill, low = {zeros}, high = {high}, interior = {zeros}"
        self.prepend(self.array[kept], text, ", tensor<f8E4M3FN>")

    def unit_broadcast(self):
        dims = [dim for dim, size in enumerate(self.array.shape) if size != 1]
        self.prepend(self.array.squeeze(), f"stablehlo.broadcast_in_dim %in, dims = {dims}")

    def random_step(self):
        shape, rng = np.array(self.array.shape, int), self.rng
        kind = rng.integers(6) if len(shape) else 0
        if kind < 2:
            self.reshape(self.factor(self.array.size, rng.integers(2, 5)))
        if kind < 3:
            self.transpose(rng.permutation(self.array.ndim))
        elif kind == 3:
            steps = 1 + (rng.random(len(shape)) < 0.15)
            starts = shape * (rng.random(len(shape)) < 0.15)
            self.slice(starts + shape * steps + rng.integers(0, 3, len(shape)), starts, steps)
        elif kind == 4:
            self.pad([int(size > 1 and rng.random() < 0.4) for size in shape])
        else:
            self.unit_broadcast()

    def factor(self, size, rank):
        shape = [1] * rank
        for prime in range(2, size + 1):
            while size % prime == 0:
                shape[self.rng.integers(rank)] *= prime
                size //= prime
        return shape

    def unswizzle(self, spelling):
        batch, rows, columns = self.array.shape
        r, c = -(-rows // 128), -(-columns // 4)
        self.slice((batch, r * 128, c * 4), [0] * 3, [1] * 3)
        if spelling == "xla":
            self.reshape((batch, r, 4, 32, c, 4))
            self.transpose([0, 1, 4, 3, 2, 5])
        else:
            self.reshape((batch * r, 128, c, 4))
            self.transpose([0, 2, 1, 3])
            self.reshape((batch * r * c, 4, 32, 4))
            self.transpose([0, 2, 1, 3])
        self.reshape((self.array.size,))


def make_program(folder, rng, chain, shape, flag=False):
    """An identity times the weight shows every scale in the result."""
    batch, rows, columns = shape
    k = columns * 16
    w = random_codes(rng, "f4E2M1FN", (batch, rows, k))
    x = np.zeros((batch, columns, k), np.float32)
    x[:, np.arange(columns), np.arange(columns) * 16] = 1
    bits(w)[..., ::16] = 2
    scales = np.ascontiguousarray(chain.array).view(E4M3).reshape(chain.array.shape)
    types = [
        tensor_type(x.shape, "f4E2M1FN"),
        tensor_type(w.shape, "f4E2M1FN"),
        tensor_type((batch, columns, columns), "f8E4M3FN"),
        tensor_type(scales.shape, "f8E4M3FN"),
    ]
    ops = [f"%s{i + 1} = " + op.replace("%in", f"%s{i}") for i, op in enumerate(chain.ops)]
    last = chain.ops[-1].split("-> ")[-1]
    result = tensor_type((batch, columns, rows), "f32")
    body = "\n".join(ops)
    arguments = "%x: {}, %w: {}, %xs: {}, %s0: {}".format(*types)
    text = f"""func.func @main({arguments}) -> {result} {{
      %fill = stablehlo.constant dense<3.0> : tensor<f8E4M3FN>
      {body}
      %y = stablehlo.custom_call @__op$block_scaled_dot(%x, %w, %xs, %s{len(ops)})
        {{backend_config = "{{block_size:16, rhs_scale_pre_swizzled:{str(flag).lower()}}}"}}
        : ({", ".join(types[:3])}, {last}) -> {result}
      return %y : {result}
    }}"""
    return Program(
        folder, text, [x.astype(w.dtype), w, np.ones((batch, columns, columns), E4M3), scales]
    )


def random_scales(rng, shape):
    return rng.integers(1, NAN, shape, np.uint8).view(E4M3)


@pytest.mark.runtime
@pytest.mark.parametrize("seed", range(120))
def test_random_chain(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = (1 + (seed % 3 == 0), *SIZES[seed % len(SIZES)])
    scales = random_scales(rng, shape)
    flag = seed % 5 == 0
    chain = Chain(rng, swizzle(scales, NAN) if flag else scales)
    if seed % 5 == 1:
        chain.unswizzle("xla")
    for _ in range(rng.integers(1, 5)):
        chain.random_step()
    program = make_program(tmp_path, rng, chain, shape, flag)

    (before,) = program.interpret()
    if not any("stablehlo.pad" in op for op in chain.ops):
        assert_same(before, scales.transpose(0, 2, 1))
    for target in ("sm_100a", "sm_90a"):
        assert_same(program.interpret_routed(f"target={target} weight-args=1,3")[0], before)
    program.compile(weights=(1, 3) if seed % 2 else ())
    assert_same(program.run()[0], before)


@pytest.mark.parametrize("spelling", ["xla", "torchao"])
@pytest.mark.parametrize("shape", [(1, 130, 6), (2, 384, 12), (3, 128, 4), (1, 5, 2)], ids=str)
def test_unswizzle_leaves_only_the_cleaning(tmp_path, shape, spelling):
    rng = np.random.default_rng(0)
    scales = random_scales(rng, shape)
    chain = Chain(rng, scales)
    chain.unswizzle(spelling)
    assert (chain.array == bits(swizzle(scales, NAN)).ravel()).all()
    program = make_program(tmp_path, rng, chain, shape)
    report = program.compile("--target=sm_100a", "--backend=cudnn", weights=(1, 3))
    has_padding = chain.array.size != scales.size
    assert report["scale_relayouts"] == {"per_call": 1, "load_time": int(has_padding)}
    assert_same(program.interpret_routed("target=sm_100a")[0], scales.transpose(0, 2, 1))
