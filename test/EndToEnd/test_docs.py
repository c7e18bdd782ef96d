"""The manual: its commands run, its links lead somewhere, and its references are current."""

import os
import pathlib
import re
import shutil
import subprocess
import sys

import huggingface_hub
import pytest
from harness import BIN, LLVM, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (\S+) -->\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def require_models(commands):
    for name in re.findall(r"generate (\S+/\S+)", commands):
        try:
            huggingface_hub.snapshot_download(name, allow_patterns=["*.json", "model.safetensors"])
        except Exception as error:
            pytest.skip(f"unsupported: cannot download {name}: {type(error).__name__}")


@pytest.mark.parametrize(
    "page", [PAGES[0], *sorted(ROOT.glob("docs/tutorials/*.md"))], ids=lambda p: p.stem
)
def test_commands(tmp_path, page):
    """A block after `<!-- NAME -->` is that file.

    A `text` block has lines of the last output, in which `...` stands for anything.
    """
    for name, folder in (
        ("build", BIN.parent),
        ("examples", ROOT / "examples"),
        ("test", ROOT / "test"),
    ):
        (tmp_path / name).symlink_to(folder)
    path = os.pathsep.join(
        map(str, [BIN, LLVM, pathlib.Path(sys.executable).parent, os.environ["PATH"]])
    )
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(BIN.parent / "python")}
    if page.stem == "pytorch":
        environment["PYTHONPATH"] += f"{os.pathsep}{BIN.parent / 'torch'}"
    done = None
    for name, language, text in BLOCK.findall(page.read_text()):
        if name:
            (tmp_path / name).write_text(text)
        elif language == "text":
            for line in text.splitlines():
                assert re.search(".*".join(map(re.escape, line.split("..."))), done.stdout), line
        elif text.startswith("./dev"):
            commands = {line.split("#")[0].strip() for line in text.splitlines()}
            assert commands <= set((ROOT / ".ci" / "run").read_text().splitlines())
        elif language == "sh":
            require_models(text)
            command = ["bash", "-eo", "pipefail", "-c", text]
            done = subprocess.run(
                command, cwd=tmp_path, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, text + done.stdout + done.stderr
    assert done


def test_links():
    def list_anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        for path, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())
        ):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in list_anchors(target)), (
                page,
                path,
                anchor,
            )


def test_references_are_current(tmp_path):
    subprocess.run([ROOT / "docs" / "reference" / "generate", LLVM.parent, tmp_path], check=True)
    for name in (path.name for path in tmp_path.iterdir()):
        assert (tmp_path / name).read_text() == (ROOT / "docs/reference" / name).read_text(), (
            "run ./dev format"
        )


def test_drawings_are_current(tmp_path):
    """Graphviz's own output differs between its versions, so only the labels are compared."""
    if not shutil.which("dot"):
        pytest.skip("unsupported: Graphviz is not installed")
    subprocess.run([ROOT / "docs" / "drawings" / "generate", BIN, tmp_path], check=True)
    for new in tmp_path.iterdir():
        old = ROOT / "docs" / "drawings" / new.name
        labels = [sorted(re.findall(r">([^<>]+)</text>", path.read_text())) for path in (old, new)]
        assert labels[0] == labels[1], "run docs/drawings/generate"
