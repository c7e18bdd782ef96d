"""A Flax transformer with `scan`, quantized by qwix, decoding in a `while_loop`."""

import runpy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scaleloom
from harness import DOUBLES, ROOT

pytestmark = pytest.mark.filterwarnings("ignore:.*so it is a plain loop")

DECODER = runpy.run_path(str(ROOT / "examples" / "flax_decoder" / "decoder.py"))
STEPS = 6


def export(layers, qtype, tile):
    model, params = DECODER["quantize"](layers, qtype, tile)
    generate = jax.jit(lambda params, prompts: DECODER["generate"](model, params, prompts, STEPS))
    prompts = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, t"), jnp.int32)
    return generate, params, jax.export.export(generate)(params, prompts)


@pytest.mark.parametrize(
    ("qtype", "tile", "chips"), [(jnp.int4, 32, []), ("nvfp4", 16, ["sm_90a"] * DOUBLES.exists())]
)
def test_one_plan_gives_the_tokens_of_jax(qtype, tile, chips):
    generate, params, exported = export(3, qtype, tile)
    rng = np.random.default_rng(0)
    batches = [rng.integers(1, 96, shape, np.int32) for shape in [(2, 5), (1, 1), (4, 19)]]
    expected = [np.asarray(generate(params, prompts)) for prompts in batches]
    assert len(np.unique(expected[-1])) > STEPS
    for device in ["cpu", *(f"sim:{chip}" for chip in chips)]:
        plan = scaleloom.compile(exported, weight_args=[0], bounds={"b": 4, "t": 32}, device=device)
        # Six in the layer and the head's, for the prompt and again for the loop.
        assert [dot["fallback"] for dot in plan.report["dots"]] == [False] * 14
        session = plan.load(params)
        for prompts, tokens in zip(
            batches if device == "cpu" else batches[:1], expected, strict=False
        ):
            np.testing.assert_array_equal(session(prompts), tokens)
