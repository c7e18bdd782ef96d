"""Measures the accuracy that a real model loses to each quantization and KV cache type."""

import argparse
import pathlib
import subprocess
import tempfile
import time
from pydoc_data.topics import topics

import scaleloom

SCORED = pathlib.Path("/usr/share/common-licenses/GPL-3")
CALIBRATION_TOKENS = 8192


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=pathlib.Path)
    parser.add_argument("model", nargs="?", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--formats", nargs="*", default=["nvfp4", "mxfp4", "q4_0"])
    parser.add_argument("--caches", nargs="*", default=["f16", "bf16", "fp8", "int8"])
    parser.add_argument("--methods", nargs="*", default=["nearest", "searched", "calibrated"])
    flags = parser.parse_args()
    baseline = scaleloom.LanguageModel(flags.model, max_context=512)
    tokens = baseline.text.encode(SCORED.read_text())
    # Calibrate on the start of each long topic of Python's manual, which is unlike the scored text.
    manual = [" ".join(text.split()) for text in dict.fromkeys(topics.values()) if len(text) > 4000]
    calibration = "\n".join(text[:2400] for text in manual)

    def score(label: str, model: scaleloom.LanguageModel) -> None:
        result = model.compare(baseline, tokens)
        print(
            f"{label}: perplexity {result.perplexity:.3f} "
            f"against {result.baseline_perplexity:.3f}, "
            f"KL {result.kl_divergence:.5f}, top tokens {result.top_agreement:.1%}",
            flush=True,
        )

    def quantize(format: str, method: str, folder: str) -> None:
        if method == "nearest":
            command = [flags.tools / "sl-weights", "quantize", baseline.path, f"--format={format}"]
            subprocess.run([*command, "-o", folder], check=True, capture_output=True)
            return
        text = calibration if method == "calibrated" else None
        scaleloom.quantize(
            flags.model, folder, format, calibration=text, calibration_tokens=CALIBRATION_TOKENS
        )

    for cache in flags.caches:
        score(
            f"{cache} cache", scaleloom.LanguageModel(flags.model, max_context=512, kv_cache=cache)
        )
    for format in flags.formats:
        for method in flags.methods:
            with tempfile.TemporaryDirectory() as folder:
                start = time.perf_counter()
                quantize(format, method, folder)
                label = f"{format}, {method} in {time.perf_counter() - start:.0f} s"
                score(label, scaleloom.LanguageModel(folder, max_context=512))


if __name__ == "__main__":
    main()
