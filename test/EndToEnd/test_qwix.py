"""Flax layers as qwix quantizes them, checked against JAX itself."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import qwix
from harness import BF16, F32
from test_weight_spellings import check, run_in_jax

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

# name: (the layer's type, its weights', its activations', the tile's size, the calibration)
RULES = {
    "int8": (F32, jnp.int8, None, None, "absmax"),
    "int8_by_int8": (F32, jnp.int8, jnp.int8, None, "absmax"),
    "int8_asymmetric": (BF16, jnp.int8, None, None, "minmax"),
    "int4_asymmetric": (BF16, jnp.int4, None, 32, "minmax"),
    "int4_by_int8": (F32, jnp.int4, jnp.int8, 128, "absmax"),
    "nf4": (BF16, "nf4", None, 64, "absmax"),
    "mxfp4": (F32, "mxfp4", None, 32, "absmax"),
    "mxfp8_by_mxfp8": (F32, "mxfp8", "mxfp8", 32, "absmax"),
    "nvfp4": (BF16, "nvfp4", None, 16, "absmax"),
}


@pytest.mark.parametrize("name", RULES)
def test_layer(tmp_path, name):
    dtype, weights, activations, tile, calibration = RULES[name]
    rule = qwix.QuantizationRule(
        weight_qtype=weights,
        act_qtype=activations,
        tile_size=tile,
        weight_calibration_method=calibration,
        # By default the largest activation lands on the tie 127.5, which XLA moves, as it
        # multiplies by a reciprocal where the program divides.
        act_calibration_method="absmax,1.01",
    )
    layer = nn.DenseGeneral((2, 12), use_bias=False, dtype=dtype, param_dtype=dtype)
    model = qwix.quantize_model(layer, qwix.PtqProvider([rule]))
    rng = np.random.default_rng(0)
    x, kernel = (rng.standard_normal(shape).astype(dtype) for shape in [(2, 3, 256), (256, 2, 12)])
    abstract = jax.eval_shape(model.init, jax.random.key(0), x)["params"]
    quantized = jax.jit(lambda w: qwix.quantize_params({"kernel": w}, abstract))(kernel)
    leaves, tree = jax.tree.flatten(quantized)

    def function(x, *parts):
        return model.apply({"params": tree.unflatten(parts)}, x).astype(F32)

    arrays = [x, *map(np.asarray, leaves)]
    expected = run_in_jax(function, arrays)
    bound = 1e-4 + (2.0**-7 * abs(expected) if dtype is BF16 else 0)
    check(tmp_path, function, arrays, range(1, len(arrays)), expected, bound)
