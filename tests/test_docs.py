"""Runs the examples of the manual, each page in an empty folder of its own.

`python` blocks share one namespace, and `sh` blocks run in a shell that stops at an error.
A block after a `<!-- file: NAME -->` line is written to NAME. A block after a
`<!-- not run: reason -->` line is left out.
"""

import os
import re
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?:<!-- (?:file: (?P<file>[^\n]+?)|(?P<skip>not run): [^\n]+?) -->\s*)?"
    r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
LINK = re.compile(r"\]\((?!\w+:)([^)#]+)[^)]*\)")


def examples(page):
    blocks = BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [b for b in blocks if b["file"] or (b["language"] in ("python", "sh") and not b["skip"])]


def name(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    namespace = {"__name__": "__main__"}
    for block in examples(page):
        code = textwrap.dedent(block["code"])
        if block["file"]:
            Path(block["file"]).parent.mkdir(parents=True, exist_ok=True)
            Path(block["file"]).write_text(code, encoding="utf-8")
        elif block["language"] == "python":
            above = "\n" * block.string.count("\n", 0, block.start("code"))  # true line numbers
            exec(compile(above + code, page, "exec"), namespace)
        else:
            done = subprocess.run(
                ["sh", "-ec", code], stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    assert [link for link in LINK.findall(prose) if not (page.parent / link).exists()] == []


def test_the_reference_is_current():
    fresh = runpy.run_path(str(ROOT / "docs" / "reference.py"))["page"]()
    assert (ROOT / "docs" / "reference.md").read_text("utf-8") == fresh, "Run: make reference"


def test_every_page_is_linked_from_another():
    texts = {page: page.read_text(encoding="utf-8") for page in PAGES}
    linked = {(p.parent / link).resolve() for p in PAGES for link in LINK.findall(texts[p])}
    assert [name(page) for page in PAGES[1:] if page.resolve() not in linked] == []
