"""Several sequences on one loaded model, from Python."""

import concurrent.futures
import itertools
import pathlib
import shutil

import numpy as np
import pytest
import scaleloom
from decoders import Decoder
from harness import assert_same, assert_within


def get_resident_bytes():
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(status.split("RssAnon:")[1].split()[0])


def test_generators_keep_their_own_sequences(tmp_path):
    decoder = Decoder("llama")
    model = scaleloom.LanguageModel(decoder.save(tmp_path), max_context=48)
    prompts = [decoder.tokens[:count].tolist() for count in (3, 9, 20)]
    expected = [list(model.generate_tokens(prompt, 12)) for prompt in prompts]
    model.session.feed(decoder.tokens[:20])
    steps = []
    for step in zip(*(model.generate_tokens(prompt, 12) for prompt in prompts), strict=True):
        steps.append(step)
        model.perplexity(prompts[1])
        model.plan(prompts[0])
    assert np.transpose(steps).tolist() == expected
    logits = decoder.get_logits()
    assert_within(model.session(decoder.tokens[20:]), logits[20:], 2e-5 * abs(logits).max())


@pytest.mark.parametrize("threads", [1, 2])
def test_threads(tmp_path, threads):
    decoder = Decoder("llama")
    model = scaleloom.LanguageModel(decoder.save(tmp_path), max_context=48, threads=threads)

    def run(count):
        prompt = decoder.tokens[-count:]
        return model.plan(prompt), list(model.generate_tokens(prompt.tolist(), 3))

    counts = range(1, 41)
    expected = [run(count) for count in counts]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        for got, want in zip(pool.map(run, [*counts] * 10), itertools.cycle(expected)):
            assert_same(got[0], want[0])
            assert got[1] == want[1]


def test_sessions_share_weights(tmp_path):
    decoder = Decoder("llama", vocab_size=16384)
    compiled = scaleloom.compile(decoder.save(tmp_path / "model"), max_context=8, max_m=1)
    compiled.save(tmp_path / "model.slp")
    for plan in (compiled, scaleloom.open_plan(tmp_path / "model.slp")):
        first = plan.load(threads=1)
        expected, before = first([1]), get_resident_bytes()
        others = [plan.load(threads=1) for _ in range(4)] + [first.spawn() for _ in range(4)]
        for other in (*others, plan):
            assert_same(other([1]), expected)
        assert get_resident_bytes() - before < plan.memory_use.weights
        assert [other.position for other in others] == [1] * 8
    assert plan.load(kernels="portable").kernels == "portable"


@pytest.mark.parametrize("is_saved", [False, True])
def test_shared_weights_follow_their_files(tmp_path, is_saved):
    decoder, folder = Decoder("llama"), tmp_path / "model"
    plan = scaleloom.compile(decoder.save(folder), max_context=8)
    if is_saved:
        plan.save(tmp_path / "model.slp")
        plan = scaleloom.open_plan(tmp_path / "model.slp")
    first = plan.load()
    expected = first([1, 2])
    decoder.weights["model.norm.weight"] *= 2
    second = plan.load(checkpoint=decoder.save(tmp_path / "doubled"))
    assert_same(second([1, 2]), 2 * expected)
    shutil.copytree(tmp_path / "doubled", folder, dirs_exist_ok=True)
    third = plan.load()
    assert_same(third([1, 2]), 2 * expected)
    assert_same(first.spawn()([1, 2]), expected)
    shutil.rmtree(folder)
    assert_same(plan([1, 2]), 2 * expected)
