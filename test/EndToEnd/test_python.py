"""The Python package and its command."""

import gguf
import huggingface_hub
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scaleloom
from decoders import Decoder
from harness import BF16, E2M1, E4M3, assert_same, assert_within, expect_error, succeed

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
DOUBLE = """func.func @main(%x: tensor<?x3xbf16>) -> tensor<?x3xbf16> {
  %y = stablehlo.add %x, %x : tensor<?x3xbf16>
  return %y : tensor<?x3xbf16>
}"""


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


def layer(weights, unused, x):
    w = weights["codes"].astype(np.float32) * jnp.repeat(
        weights["scales"].astype(np.float32), 16, 1
    )
    return {"y": x @ w.T, "best": x.argmax(1)}


LOWERINGS = {
    "lowered": lambda f: f.lower,
    "exported": jax.export.export,
    "for two platforms": lambda f: jax.export.export(f, platforms=["cuda", "cpu"]),
}


def test_export_that_branches_on_its_platform():
    def double(x):
        return jax.lax.platform_dependent(x, cpu=lambda x: x + x, default=lambda x: 2 * x)

    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("m, 3"), np.float32)
    exported = jax.export.export(jax.jit(double), platforms=["cpu", "cuda", "tpu"])(spec)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    assert_same(scaleloom.compile(exported, max_m=4)(x), 2 * x)


@pytest.mark.parametrize("lowering", LOWERINGS)
def test_jax_function_with_trees(tmp_path, lowering):
    rng = np.random.default_rng(0)
    weights = {
        "codes": rng.normal(0, 2, (19, 32)).astype(E2M1),
        "scales": rng.uniform(1, 2, (19, 2)).astype(E4M3),
    }
    x = rng.integers(-9, 9, (5, 32)).astype(np.float32)
    expected = layer(weights, 0, x)
    plan = scaleloom.compile(LOWERINGS[lowering](jax.jit(layer))(weights, 0, x), weight_args=[0])
    assert [dot["kernel"] for dot in plan.report["dots"]] == ["fma"] and "fma" in plan.explain()
    for got in (
        plan(weights, 0, x),
        plan.load(jax.device_put(weights), threads=2)(0, np.asfortranarray(x)),
    ):
        jax.tree.map(lambda a, b: assert_same(a, np.asarray(b)), got, expected)
    plan.save(tmp_path / "layer.slp")
    assert_same(
        scaleloom.open_plan(tmp_path / "layer.slp")(*weights.values(), x)[1],
        np.asarray(expected["y"]),
    )


def test_arrays():
    plan = scaleloom.compile(DOUBLE, max_m=8)
    assert plan.arguments == [scaleloom.TensorSpec("bf16", (None, 3))]
    x = np.arange(12).reshape(4, 3).astype(BF16)
    for given in (x, jnp.asarray(x), OnlyDLPack(jnp.asarray(x)), x.tolist()):
        assert_same(plan(given), 2 * x)
    assert_same(plan(x[::-2]), 2 * x[::-2])
    for bad, message in (
        (x.astype(float), "has the type float64"),
        (x.T, "has shape .3, 4."),
        ("x", "not an array"),
        (np.tile(x, (3, 1)), "at most 8"),
    ):
        with pytest.raises(scaleloom.Error, match=message):
            plan(bad)
    with pytest.raises(
        scaleloom.Error, match="2:8: error: 'stablehlo.cholesky' op is not supported"
    ):
        scaleloom.compile(DOUBLE.replace("add", "cholesky"), max_m=8)


def test_python_numbers_are_not_silently_changed():
    def convert(element, numbers):
        return scaleloom.TensorSpec(element, (None,)).convert(numbers, "x").tolist()

    assert convert("ui64", [2**63 + 1, 1]) == [2**63 + 1, 1]
    assert convert("bf16", [1.001, np.inf]) == [1, np.inf]
    assert convert("ui5", [0, 31]) == [0, 31]
    for element, numbers in (
        ("f32", [None]),
        ("f4E2M1FN", [np.nan]),
        ("ui64", [2**63, -1]),
        ("i64", [0.5]),
        ("i32", [None]),
        ("ui5", [32]),
        ("ui6", np.uint8([63, 64])),
    ):
        with pytest.raises(scaleloom.Error, match="x holds"):
            convert(element, numbers)


def test_errors_leave_the_context_usable(tmp_path):
    model = Decoder("mistral")
    session = scaleloom.compile(model.save(tmp_path), max_context=45, max_m=8).load()
    tokens, expected = model.tokens, model.get_logits()
    session.feed(tokens[:20])
    for bad, message in (
        ([1] * 19 + [50], "token 50 is outside"),
        ([], "prompt is empty"),
        ([1] * 26, "has 25 left"),
        ([2**32], "does not fit int32"),
    ):
        for call in (session, session.feed):
            with pytest.raises(scaleloom.Error, match=message):
                call(bad)
            assert session.position == 20
    session([7] * 25)
    session.rewind(20)
    assert_within(session(tokens[20:].astype(np.int64)), expected[20:], 2e-5 * abs(expected).max())
    with pytest.raises(scaleloom.Error, match="cannot rewind"):
        session.rewind(46)


def test_perplexity_and_generation_follow_the_logits(tmp_path):
    model = Decoder("llama3")
    loaded = scaleloom.LanguageModel(model.save(tmp_path), max_context=48)
    logits = model.get_logits()
    losses = np.log(np.exp(logits[:-1]).sum(1)) - logits[np.arange(44), model.tokens[1:]]
    assert loaded.perplexity(model.tokens.tolist(), 48) == pytest.approx(
        np.exp(losses.mean()), 1e-4
    )
    generated = list(loaded.generate_tokens(model.tokens.tolist()))
    model.tokens = np.int32([*model.tokens, *generated[:-1]])
    assert generated == list(model.get_logits()[44:].argmax(1)) and len(generated) == 4


def test_sampler():
    logits = np.log(np.float32([0.1, 0.5, 0.15, 0.25]))
    for options, odds in (
        ({}, [0.1, 0.5, 0.15, 0.25]),
        ({"top_k": 2}, [0, 2 / 3, 0, 1 / 3]),
        ({"top_p": 0.8}, [0, 5 / 9, 1.5 / 9, 2.5 / 9]),
    ):
        sample = scaleloom.Sampler(1, seed=0, **options)
        assert_within(
            np.bincount([sample(logits) for _ in range(4000)], minlength=4) / 4000,
            np.array(odds),
            0.03,
        )


def test_gguf_vocabulary_and_chat_template(tmp_path):
    pieces = ["\u2581", "h", "i", "hi", "\u2581h", "\u2581hi", ":"]
    tokens = [
        "<unk>",
        "<s>",
        "</s>",
        "<0xC3>",
        "<0xA9>",
        *pieces,
        *(f"<0x{i:02X}>" for i in range(256) if i not in (0xC3, 0xA9)),
    ]
    kinds = [gguf.TokenType(kind) for kind in (2, 3, 3, 6, 6, *[1] * 7, *[6] * 254)]

    def fill(writer):
        writer.add_tokenizer_model("llama")
        writer.add_token_list(tokens)
        writer.add_token_scores([-float(index) for index in range(len(tokens))])
        writer.add_token_types(kinds)
        writer.add_bos_token_id(1)
        writer.add_eos_token_id(2)
        writer.add_chat_template(
            "{{ bos_token }}{{ messages[-1].content }}{{ ':' if add_generation_prompt }}"
        )

    path = Decoder("llama", vocab_size=len(tokens)).save_gguf(tmp_path / "m.gguf", fill)
    text = scaleloom.TextCodec.read(path)
    assert text.encode("hi \u00e9") == [1, 10, 5, 3, 4]
    assert text.encode_chat([{"role": "user", "content": "hi"}]) == [1, 10, 11]
    assert "".join(text.decode([10, 5, 3, 4, 6], [1, 10])) == " hi \u00e9h"

    result = succeed("scaleloom", "generate", path, "--prompt=hi", "--max-tokens=5")
    assert result.stdout == "".join(scaleloom.LanguageModel(path).generate("hi", 5)) + "\n"
    assert "prompt: 3 tokens" in result.stderr and "tokens/s" in result.stderr
    expect_error("the prompt is empty", "scaleloom", "generate", path, "--prompt=")
    expect_error(
        "do not fit the context of 2",
        "scaleloom",
        "generate",
        path,
        "--prompt=hi",
        "--max-context=2",
    )
    expect_error(
        "there is no file or folder", "scaleloom", "generate", tmp_path / "none", "--prompt=hi"
    )
    (tmp_path / "text").write_text("hi hi h i")
    assert (
        "the model's is +0.00%"
        in succeed(
            "scaleloom", "perplexity", path, f"--text={tmp_path}/text", f"--baseline={path}"
        ).stdout
    )


@pytest.mark.parametrize("format", ["nvfp4", "mxfp4", "mxfp8", "q4_0"])
def test_real_model_writes_sensible_text(tmp_path, format):
    try:
        folder = huggingface_hub.snapshot_download(
            SMOLLM, allow_patterns=["*.json", "model.safetensors"]
        )
    except Exception as error:
        pytest.skip(f"unsupported: cannot download {SMOLLM}: {type(error).__name__}")
    succeed("sl-weights", "quantize", folder, f"--format={format}", "-o", tmp_path / "model")
    reply = succeed(
        "scaleloom",
        "generate",
        tmp_path / "model",
        "--prompt=What is the capital of France?",
        "--max-tokens=12",
    )
    assert "Paris" in reply.stdout
    (tmp_path / "model" / "model.safetensors").unlink()
