"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest
from support import ROOT, command

import jaxsel

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.mark.slow
@pages
@pytest.mark.optimised
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(jaxsel.example_path(), "cohort.csv")
    names = {}
    text = page.read_text(encoding="utf-8")
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        elif language == "toml":
            (tmp_path / "example.toml").write_text(code)
            assert jaxsel.Study.load("example.toml").scenarios
        elif language == "console":
            for line in re.findall(r"^\$ jaxsel (.*)", code, re.MULTILINE):
                assert not command(*shlex.split(line)).stderr


@pages
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
