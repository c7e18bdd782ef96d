"""Counts the machine instructions in the main loops of GPU kernels."""

import collections
import dataclasses
import re
import subprocess

from gpu import find_program
from harness import succeed

MMA = re.compile(r"[HIQO]G?MMA|UTC[HIQO]MMA|v_dot")


@dataclasses.dataclass
class Kernel:
    name: str
    registers: int
    spills: int
    # The opcodes of each loop that has an MMA and no such loop inside it, most MMAs first.
    loops: list[list[str]]


def count(loop, pattern):
    return sum(bool(re.match(pattern, opcode)) for opcode in loop)


def find_loops(lines):
    """Each line is a label, or an opcode with its target and whether the next line may follow."""
    code, labels = [], {}
    for line in lines:
        if isinstance(line, str):
            labels[line] = len(code)
        else:
            code.append(line)
    before = collections.defaultdict(set)
    for at, (_, target, goes_on) in enumerate(code):
        for after in [at + 1] * goes_on + [labels.get(target)]:
            before[after].add(at)

    def reach_back(start, stop):
        found, pending = {stop}, [start]
        while pending:
            if (at := pending.pop()) not in found:
                found.add(at)
                pending += before[at]
        return found

    # A jump closes a loop if every path to it from the entry passes its target.
    bodies = []
    for head in set(labels.values()) - {len(code)}:
        closing = [body for tail in before[head] if 0 not in (body := reach_back(tail, head))]
        body = set().union(*closing)
        if any(MMA.match(code[at][0]) for at in body):
            bodies.append(body)
    inner = [body for body in bodies if not any(other < body for other in bodies)]
    loops = [[code[at][0] for at in sorted(body)] for body in inner]
    return sorted(loops, key=lambda loop: -count(loop, MMA))


def read_nvidia(source, chip):
    cubin = source.with_suffix(".cubin")
    command = [find_program("ptxas"), "-v", f"-arch={chip}", source, "-o", cubin]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    assert not re.search("error|arning|Performance Loss", log), log
    listing = subprocess.check_output([find_program("nvdisasm"), "-c", cubin], text=True)
    for name, text in re.findall(r"\n\.text\.(\S+):(.*?)(?=\n\.text\.|\Z)", listing, re.S):
        lines = []
        for line in text.splitlines():
            if label := re.match(r"(\.L_\w+):", line):
                lines.append(label[1])
            elif parts := re.match(r"\s+/\*\w+\*/\s+(@\S+\s+)?([\w.]+)(.*);", line):
                guard, opcode, operands = parts.groups()
                target = re.search(r"\.L_\w+", operands) if opcode.startswith("BRA") else None
                ends = re.fullmatch(r"BRA(\.U)?|EXIT|RET.*", opcode) and "," not in operands
                lines.append((opcode, target and target[0], bool(guard or not ends)))
        usage = re.search(rf"for {name}\s+(\d+) bytes stack.*?Used (\d+) reg", log, re.S)
        yield Kernel(name, int(usage[2]), int(usage[1]), find_loops(lines))


def read_amd(source):
    pattern = r"\n(sl_\w+):(.*?)\.amdhsa_kernel.*?; NumVgprs: (\d+).*?; ScratchSize: (\d+)"
    for name, text, registers, scratch in re.findall(pattern, source.read_text(), re.S):
        lines = []
        for line in text.splitlines():
            if label := re.match(r"(\.LBB\w+):", line):
                lines.append(label[1])
            elif parts := re.match(r"\t([a-z]+_\w+)\s*(\.LBB\w+)?", line):
                lines.append((parts[1], parts[2], parts[1] not in ("s_branch", "s_endpgm")))
        yield Kernel(name, int(registers), int(scratch), find_loops(lines))


def compile_kernels(source, folder, chip, *flags):
    """The kernels of a program or a model, as ptxas or LLVM compiles them for `chip`."""
    assembly = folder / "kernels.s"
    succeed("sl-compile", source, f"--target={chip}", "--emit=asm", "-o", assembly, *flags)
    return list(read_amd(assembly) if chip.startswith("gfx") else read_nvidia(assembly, chip))
