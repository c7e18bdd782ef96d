"""Times `sl-weights inspect` on a 4 GB NVFP4 checkpoint, under a limit on its heap."""

import json
import math
import os
import pathlib
import resource
import statistics
import struct
import subprocess
import sys
import tempfile
import time

HEAP_LIMIT = 100 << 20
LAYERS, HIDDEN, INTERMEDIATE = 33, 4096, 14336
SHAPES = {
    "self_attn.q_proj": (HIDDEN, HIDDEN),
    "self_attn.k_proj": (HIDDEN // 4, HIDDEN),
    "self_attn.v_proj": (HIDDEN // 4, HIDDEN),
    "self_attn.o_proj": (HIDDEN, HIDDEN),
    "mlp.gate_proj": (INTERMEDIATE, HIDDEN),
    "mlp.up_proj": (INTERMEDIATE, HIDDEN),
    "mlp.down_proj": (HIDDEN, INTERMEDIATE),
}


def write_checkpoint(path: pathlib.Path) -> None:
    """Only the header is written: the tensors are a hole in the file."""
    header, size = {}, 0
    for layer in range(LAYERS):
        for name, (rows, columns) in SHAPES.items():
            for part, dtype, shape, width in (
                ("weight", "U8", [rows, columns // 2], 1),
                ("weight_scale", "F8_E4M3", [rows, columns // 16], 1),
                ("weight_scale_2", "F32", [], 4),
            ):
                start, size = size, size + math.prod(shape) * width
                entry = {"dtype": dtype, "shape": shape, "data_offsets": [start, size]}
                header[f"model.layers.{layer}.{name}.{part}"] = entry
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text)
    os.truncate(path, 8 + len(text) + size)


def limit_heap() -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (HEAP_LIMIT, HEAP_LIMIT))


def main(tools: pathlib.Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "model.safetensors")
        write_checkpoint(path)
        seconds = []
        for _ in range(9):
            start = time.perf_counter()
            command = [str(tools / "sl-weights"), "inspect", str(path)]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, preexec_fn=limit_heap)
            seconds.append(time.perf_counter() - start)
        print(
            f"inspect, {path.stat().st_size / 1e9:.2f} GB, heap limited to {HEAP_LIMIT >> 20} MB: "
            f"median {statistics.median(seconds) * 1e3:.0f} ms, most {max(seconds) * 1e3:.0f} ms, "
            f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MB resident"
        )


if __name__ == "__main__":
    main(pathlib.Path(sys.argv[1]))
