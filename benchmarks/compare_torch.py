"""Times SmolLM2-135M in torchao's NVFP4 under eager mode, Inductor and Scaleloom, in turns."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torchao.prototype.mx_formats import NVFP4WeightOnlyConfig
from torchao.quantization import quantize_

PEERS = ("eager", "inductor")


def time_prompt(forward: Callable[..., Any], prompt: Any) -> tuple[float, Any]:
    """Runs a prompt as `generate` does: it fills the cache, and gives the last token's logits."""
    start = time.perf_counter()
    output = forward(input_ids=prompt, use_cache=True, logits_to_keep=1)
    return time.perf_counter() - start, output


def time_generation(forward: Callable[..., Any], output: Any, count: int) -> float:
    for layer in output.past_key_values.layers:
        # Otherwise each compiler would first specialize a graph to the cache's current length.
        torch._dynamo.maybe_mark_dynamic(layer.keys, 2)
        torch._dynamo.maybe_mark_dynamic(layer.values, 2)
    start = time.perf_counter()
    for _ in range(count):
        token = output.logits.argmax(-1)
        output = forward(input_ids=token, past_key_values=output.past_key_values, logits_to_keep=1)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="bfloat16", help="the checkpoint's own, or float32")
    parser.add_argument("--activations", default="exact", help="int8 changes the results")
    parser.add_argument("--prompt", type=int, default=128)
    parser.add_argument("--tokens", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    settings = parser.parse_args()

    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.compiler.config.recompile_limit = 64
    model = transformers.AutoModelForCausalLM.from_pretrained(settings.model, dtype=settings.dtype)
    quantize_(model, NVFP4WeightOnlyConfig())
    prompt = torch.randint(model.config.vocab_size, (1, settings.prompt))
    forwards = {
        name: model if name == "eager" else torch.compile(model, backend=name)
        for name in settings.peers
    }
    forwards["scaleloom"] = torch.compile(
        model, backend="scaleloom", options={"activations": settings.activations}
    )

    for name, forward in forwards.items():
        start = time.perf_counter()
        if name != "eager":
            time_generation(forward, time_prompt(forward, prompt)[1], 2)
        print(f"{name} warmed up in {time.perf_counter() - start:.0f} s", flush=True)

    rates: dict[str, dict[str, list[float]]] = {"prompt": {}, "generation": {}}
    for _ in range(settings.rounds):
        for name, forward in forwards.items():
            seconds, output = time_prompt(forward, prompt)
            rates["prompt"].setdefault(name, []).append(settings.prompt / seconds)
            seconds = time_generation(forward, output, settings.tokens)
            rates["generation"].setdefault(name, []).append(settings.tokens / seconds)

    print(f"\n{settings.model} in {settings.dtype}, on {torch.get_num_threads()} threads\n")
    print("| Test | Runner | Tokens/s | Over the faster peer |\n|---|---|---|---|")
    for test, runners in rates.items():
        best = [max(both) for both in zip(*(runners[peer] for peer in settings.peers), strict=True)]
        for name, own in runners.items():
            ratios = [a / b for a, b in zip(own, best, strict=False)] or [1]
            spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f}-{max(ratios):.2f})"
            print(f"| {test} | {name} | {statistics.median(own):.1f} | {spread} |")


if __name__ == "__main__":
    main()
