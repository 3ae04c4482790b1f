"""The manual says what the program does."""

import re
import shlex

import pytest
from helpers import ROOT, output, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def examples():
    """Each command on the sample, with the lines that the manual shows under it."""
    for page in PAGES:
        if page.parent.name == "tutorials":
            continue  # tests/conformance follows these from start to end
        for block in re.findall(r"^```\w*\n(.*?)^```", page.read_text(), re.M | re.S):
            for example in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
                command, _, shown = example.partition("\n")
                if re.match(r"tenscope .*\bdata/digits", command):
                    yield pytest.param(command, shown, id=f"{page.stem}: {command[9:50]}")


@pytest.mark.parametrize(("command", "shown"), list(examples()))
def test_an_example_prints_what_it_shows(command, shown):
    result = run(*shlex.split(command)[1:], cwd=ROOT, status=None)
    assert result.stdout + result.stderr == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_manual_lists_the_keys():
    assert output("--keys") == (ROOT / "docs/using/keys.md").read_text()
