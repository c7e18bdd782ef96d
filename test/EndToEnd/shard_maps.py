"""Writes shard_map programs on four devices, with their inputs and JAX's results, to a folder.

It is a script because JAX takes its number of devices once, when it starts.
"""

import pathlib
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

jax.config.update("jax_num_cpu_devices", 4)
LINE = Mesh(np.array(jax.devices()), ("m",))
SQUARE = Mesh(np.array(jax.devices()).reshape(2, 2), ("d", "m"))


def every_collective(x, counts):
    return (
        lax.psum(x, "m"),
        lax.all_gather(x, "m", axis=1, tiled=True),
        lax.psum_scatter(x, "m", scatter_dimension=1, tiled=True),
        lax.all_to_all(x, "m", 1, 0, tiled=True),
        lax.psum(counts * (1 + lax.axis_index("m")), "m"),
        lax.psum(x.astype(jnp.bfloat16), "m").astype(jnp.float32),
        lax.pmean(x, "m"),
        lax.pmin(x, "m"),
        lax.psum((40 * x).astype(jnp.int8), "m"),
        lax.all_gather(x.astype(jnp.float4_e2m1fn), "m", tiled=True).astype(jnp.float32),
    )


def in_groups(x):
    rows = lax.psum_scatter(lax.all_gather(x, "m", axis=1, tiled=True), "d", tiled=True)
    return lax.pmax(x, ("m", "d")), lax.all_to_all(rows, "d", 1, 0, tiled=True) + lax.psum(x, "m")[
        0, 0
    ]


def layers(x, weights):
    def layer(x, w):
        own = lax.dynamic_slice_in_dim(x, 2 * lax.axis_index("m"), 2, axis=1)
        return jnp.tanh(lax.psum(own @ w, "m")), None

    return lax.scan(layer, x, weights)[0]


def rows(x):
    return lax.psum(x, "m"), lax.psum_scatter(x, "m", scatter_dimension=1, tiled=True)


def write(folder, function, mesh, specs, inputs, shapes=None):
    mapped = jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=specs[0], out_specs=specs[1], check_vma=False)
    )
    folder.mkdir()
    if shapes:
        shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape(shapes), np.float32)
        text = jax.export.export(mapped)(shape).mlir_module()
    else:
        module = mapped.lower(*inputs).compiler_ir()
        text = module.operation.get_asm(print_generic_op_form=mesh is SQUARE)
    (folder / "in.mlir").write_text(text)
    np.savez(folder / "inputs.npz", *inputs)
    np.savez(folder / "results.npz", *jax.tree.leaves(mapped(*inputs)))


def main(root):
    rng = np.random.default_rng(0)
    # Halves, so that no sum depends on its order or its type.
    x = (rng.integers(-6, 7, (8, 16)) / 2).astype(ml_dtypes.float4_e2m1fn).astype(np.float32)
    counts = rng.integers(-99, 99, 5, np.int32)
    results = (P(), P("m"), P(None, "m"), P(None, "m"), *[P()] * 6)
    write(root / "every_collective", every_collective, LINE, ((P("m"), P()), results), [x, counts])
    write(root / "in_groups", in_groups, SQUARE, (P(("m", "d")), (P(), P("m", "d"))), [x])
    weights = rng.standard_normal((3, 8, 8), np.float32)
    write(root / "layers", layers, LINE, ((P(), P(None, "m")), P()), [x[:, :8], weights])
    write(root / "rows", rows, LINE, (P(None, "m"), (P(), P(None, "m"))), [x[:5]], "b, 16")


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
