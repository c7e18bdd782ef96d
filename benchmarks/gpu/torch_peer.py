"""Times PyTorch as sl-plan-bench times plans, and prints the same JSON."""

import argparse
import functools
import json
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any

# One call for each copy of the weights or the KV cache.
Lap = Sequence[Callable[[], object]]
_ROUNDS, _GROUP = 9, 128


def _count_copies(torch: Any, size: int) -> range:
    """Enough copies to fill the L2 cache four times, so that each call reads from memory."""
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    return range(min(-(-4 * cache // size), 512))


def _random(torch: Any, *shape: int) -> Any:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def _bf16_matmul(torch: Any, m: int, n: int, k: int) -> Iterator[Callable[[], object]]:
    x = _random(torch, m, k)
    for _ in _count_copies(torch, 2 * n * k):
        yield functools.partial(torch.nn.functional.linear, x, _random(torch, n, k))


def _int4_matmul(torch: Any, m: int, n: int, k: int) -> Iterator[Callable[[], object]]:
    x = _random(torch, m, k)
    for _ in _count_copies(torch, n * k // 2):
        pairs = torch.randint(256, (n, k // 2), device="cuda", dtype=torch.uint8)
        packed = torch._convert_weight_to_int4pack(pairs, 8)
        scales_and_zeros = _random(torch, k // _GROUP, n, 2)
        yield functools.partial(torch._weight_int4pack_mm, x, packed, _GROUP, scales_and_zeros)


def _attention(
    torch: Any, tokens: int, depth: int, heads: int, key_heads: int, size: int
) -> Iterator[Callable[[], object]]:
    """Only for one token or a whole prompt, since PyTorch's causal mask starts at the first key."""
    queries, length = _random(torch, 1, heads, tokens, size), depth + tokens
    for _ in _count_copies(torch, 4 * key_heads * length * size):
        keys, values = (_random(torch, 1, key_heads, length, size) for _ in range(2))
        attend = torch.nn.functional.scaled_dot_product_attention
        yield functools.partial(
            attend, queries, keys, values, is_causal=tokens > 1, enable_gqa=True
        )


_PEERS: dict[str, dict[str, Callable[..., Iterator[Callable[[], object]]]]] = {
    "dot": {"PyTorch bf16": _bf16_matmul, "PyTorch int4": _int4_matmul},
    "attention": {"PyTorch attention": _attention},
}


def _time(torch: Any, lap: Lap) -> dict[str, Any]:
    lap[0]()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for call in lap:
            call()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(_ROUNDS):
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / len(lap))
    median = statistics.median(times)
    return {"us": median, "least_us": min(times), "most_us": max(times), "copies": len(lap)}


def _run(create: Callable[..., Iterator[Callable[[], object]]], sizes: list[int]) -> dict[str, Any]:
    try:
        import torch

        if not torch.cuda.is_available():
            return {"status": "unsupported", "reason": "this PyTorch finds no GPU"}
        torch.manual_seed(0)
        return {"status": "ok", **_time(torch, list(create(torch, *sizes)))}
    except (AttributeError, ImportError, RuntimeError, TypeError) as error:
        return {"status": "unsupported", "reason": str(error).partition("\n")[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", choices=_PEERS)
    parser.add_argument(
        "sizes", nargs="+", help="each is M,N,K, or TOKENS,DEPTH,HEADS,KEY_HEADS,HEAD_SIZE"
    )
    flags = parser.parse_args()
    entrants = [
        {"name": f"{name} {sizes}", **_run(create, list(map(int, sizes.split(","))))}
        for sizes in flags.sizes
        for name, create in _PEERS[flags.work].items()
    ]
    print(json.dumps({"entrants": entrants}))


if __name__ == "__main__":
    main()
