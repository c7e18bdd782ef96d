"""Shows the dot of layer.mlir at each level of the compiler, for three back ends."""

import pathlib
import re
import subprocess
import sys
import tempfile

GRAPH = pathlib.Path(__file__).with_name("layer.mlir")
BACKENDS = [("sm_100a", "cudnn"), ("sm_121a", "nvvm"), ("gfx906", "rocdl")]
DOT = re.compile(r"block_scaled_dot|sl\.dot|cudnn_matmul|launch @\w*dot")


def run(tool: pathlib.Path, *arguments: str) -> str:
    done = subprocess.run([tool, *arguments], cwd=GRAPH.parent, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return done.stdout


def show(level: str, lines: list[str]) -> None:
    for line in lines:
        print(f"  {level:11}{line.strip()}")
        level = ""


def find_dots(text: str) -> list[str]:
    """The lines that have a dot, without labels and types, which would fill the screen."""
    lines = (line for line in text.splitlines() if DOT.search(line))
    return [re.sub(r" \{label = .*| : [(!].*", "", line) for line in lines]


def main(tools: pathlib.Path, folder: pathlib.Path) -> None:
    print(f"\nThe dot of {GRAPH.name} at each level")
    show("StableHLO", find_dots(GRAPH.read_text()))
    for target, backend in BACKENDS:
        options = [f"target={target}", f"backend={backend}", "weight-args=1,2"]
        flags = [f"--{option}" for option in options]
        print(f"\n$ sl-compile {GRAPH.name} {' '.join(flags)}")
        routed = run(tools / "sl-opt", GRAPH.name, f"--sl-pipeline={' '.join(options)}")
        show("routed", find_dots(routed))

        # Each level is compiled from the text of the one before.
        source = GRAPH.name
        for level in ("kernel-ir", "plan-ir", "plan"):
            output = folder / level
            run(tools / "sl-compile", source, *flags, f"--emit={level}", "-o", str(output))
            source, flags = str(output), []
            if level != "plan":
                show(level, find_dots(output.read_text()))
        calls = run(tools / "sl-compile", "--print-plan", source).split("\ncall:")[1]
        commands = re.findall(r'^ +\d+\. (\w+) "dot.*\n +(?:kernel: (\w+))?', calls, re.MULTILINE)
        show("plan", [" ".join(command) for command in commands])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(pathlib.Path(sys.argv[1]).resolve(), pathlib.Path(scratch))
