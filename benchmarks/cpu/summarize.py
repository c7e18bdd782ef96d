"""Prints the geometric means of sl-bench's results, and draws them."""

import argparse
import collections
import json
import pathlib
import statistics
from typing import Any

import matplotlib
from matplotlib.figure import Figure

PEERS = {
    "onednn": "oneDNN",
    "onnxruntime": "ONNX Runtime",
    "xla": "XLA:CPU",
    "8-threads": "itself on 8 threads",
}
# For each match and each M, the results of the shapes.
Table = dict[str, dict[int, list[dict[str, Any]]]]


def tabulate(results: list[dict[str, Any]]) -> Table:
    table: Table = collections.defaultdict(lambda: collections.defaultdict(list))
    for result in results:
        peer = PEERS.get(result["peer"], result["peer"])
        table[f"{result['dot']} over {peer}"][result["m"]].append(result)
    return table


def average(cell: list[dict[str, Any]], key: str) -> float:
    return statistics.geometric_mean(result[key] for result in cell)


def print_table(table: Table) -> None:
    ms = list(next(iter(table.values())))
    columns = [f"M={m}" for m in ms] + [f"Bandwidth at M={min(ms)}", f"GOP/s at M={max(ms)}"]
    print("\n| Weights x activations | " + " | ".join(columns) + " |")
    print("|---" * (len(columns) + 1) + "|")
    for name, row in table.items():
        cells = [f"{average(row[m], 'ratio'):.2f}" for m in ms]
        cells.append(f"{average(row[min(ms)], 'bandwidth'):.0%}")
        cells.append(f"{average(row[max(ms)], 'giga_ops'):.0f}")
        print(f"| {name} | " + " | ".join(cells) + " |")


def draw(table: Table, title: str, path: pathlib.Path) -> None:
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    names = [name for name in table if "itself" not in name] or list(table)
    ms = list(table[names[0]])
    figure = Figure((4 + 1.6 * len(ms), 1.2 + 0.27 * len(names)), layout="constrained")
    figure.suptitle(f"Speed over the peer, on a logarithmic scale\n{title}")
    panels = figure.subplots(1, len(ms), sharex=True, sharey=True, squeeze=False)[0]
    for m, panel in zip(ms, panels, strict=True):
        ratios = [average(table[name][m], "ratio") for name in names]
        colours = ["#2a6f97" if ratio >= 1 else "#c8553d" for ratio in ratios]
        bars = panel.barh(names, [ratio - 1 for ratio in ratios], left=1, color=colours)
        panel.bar_label(bars, [f"{ratio:.2f}" for ratio in ratios], padding=2)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set(title=f"M = {m}", xscale="log", xticks=[])
        panel.minorticks_off()
        panel.use_sticky_edges = False
        panel.margins(x=0.3, y=0.02)
        panel.tick_params(length=0)
        panel.set_frame_on(False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=pathlib.Path)
    parser.add_argument("chart", type=pathlib.Path)
    arguments = parser.parse_args()
    run = json.loads(arguments.results.read_text())
    table = tabulate(run["results"])
    print_table(table)
    draw(table, run["peers"], arguments.chart)
    print(f"\nThe chart is {arguments.chart}")


if __name__ == "__main__":
    main()
