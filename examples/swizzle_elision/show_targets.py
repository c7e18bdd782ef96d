"""Shows the swizzles in layer.mlir before and after, and the kernel chosen on each target."""

import json
import pathlib
import subprocess
import sys
import tempfile

GRAPH = pathlib.Path(__file__).with_name("layer.mlir")
TARGETS = ["sm_100a", "sm_120a", "sm_121a", "sm_90a", "gfx906", "host"]
WEIGHTS = "--weight-args=1,2"


def main(tools: pathlib.Path, folder: pathlib.Path) -> None:
    report = folder / "report.json"

    def compile_graph(*flags: str) -> str:
        outputs = ["-o", str(folder / "layer.slp"), f"--report={report}"]
        command = [str(tools / "sl-compile"), GRAPH.name, *flags, *outputs]
        result = subprocess.run(command, cwd=GRAPH.parent, capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(result.stderr)
        return result.stdout

    print("\nSwizzles in a layer that quantizes its input and unswizzles its weight's scales")
    for title, flag in (("Before", "--keep-relayouts"), ("After", WEIGHTS)):
        print(f"\n{title}: $ sl-compile {GRAPH.name} --target=sm_100a {flag} --explain")
        for line in compile_graph("--target=sm_100a", flag, "--explain").splitlines():
            if "relayout" in line:
                print(f"  {line}")

    print(f"\n{'target':13}{'kernel':29}{'per call':10}at load")
    for target in TARGETS:
        compile_graph(f"--target={target}", WEIGHTS)
        facts = json.loads(report.read_text())
        (dot,), counts = facts["dots"], facts["scale_relayouts"]
        kernel = f"{dot['backend']} {dot['kernel']}"
        print(f"{facts['target']:13}{kernel:29}{counts['per_call']:<10}{counts['load_time']}")
    print("\nThe GPU plans were compiled, and not run.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(scratch))
