"""No command loses a file."""

import io
import os
import shutil
import sys

import pandas as pd
import pytest
from support import REFERENCE

import jaxsel
import jaxsel.cli
from jaxsel.files import to_csv, write_atomically

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and permissions")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a command beside ``data.csv`` and a folder of results, and gives its error."""
    shutil.copytree(REFERENCE / "store-format-1", tmp_path / "run")
    shutil.copy(jaxsel.example_path(), tmp_path / "data.csv")
    monkeypatch.chdir(tmp_path)

    def command(line):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["jaxsel", *line.split()])
            for stream in ("stdout", "stderr"):
                patch.setattr(sys, stream, io.TextIOWrapper(io.BytesIO()))
            with pytest.raises(SystemExit) as end:
                jaxsel.cli.main()
        return end.value.code or ""

    return command


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit data.csv --csv nodir/../data.csv", "is the input file"),
        ("fit data.csv --csv .", "is a folder"),
        ("fit data.csv --csv data.csv/table.csv", "is a file"),
        ("fit data.csv --csv a.out --report nodir/../a.out", "two outputs"),
        ("fit data.csv --csv run/manifest.json", "stored results"),
        ("fit data.csv --report run/chunks/page.html", "stored results"),
        ("compare data.csv --out new --csv new/manifest.json", "needed for the study"),
        ("compare data.csv --out new --csv new/summary.csv", "needed for the study"),
        ("compare data.csv --out new --report new", "needed for the study"),
    ],
)
def test_outputs_are_checked_before_any_work(run, tmp_path, line, message):
    before = contents(tmp_path)
    assert message in run(f"{line} --outcome stroke")
    assert contents(tmp_path) == before


def test_a_study_does_not_replace_its_data(run, tmp_path):
    shutil.copy("data.csv", "run/estimates.csv")
    before = contents(tmp_path)
    assert "is the input file" in run("compare run/estimates.csv --outcome stroke --out run")
    assert "exists already" in run("new nodir/../data.csv")
    assert contents(tmp_path) == before


def test_a_report_replaces_only_its_own_files(run, tmp_path, monkeypatch):
    monkeypatch.setattr(jaxsel.StudyResult, "figures", lambda self: {})
    manuscript = tmp_path / "run" / "report.tex"
    manuscript.write_text("Mine")
    assert "report.tex is not as jaxsel wrote it" in run("report run")
    manuscript.unlink()
    assert run("report run") == run("report run") == ""
    manuscript.write_text(edited := manuscript.read_text() + "% Mine")
    assert "report.tex is not as jaxsel wrote it" in run("report run")
    assert manuscript.read_text() == edited


@posix
def test_links_and_permissions_stay(tmp_path):
    private, link = tmp_path / "private.csv", tmp_path / "link.csv"
    private.touch(0o600)
    link.symlink_to(private)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"new", 0o600)


def test_only_text_with_accents_gets_a_byte_order_mark():
    assert to_csv(pd.DataFrame({"age": [1]})) == b"age\n1\n"
    assert to_csv(pd.DataFrame({"\u00e2ge": [1]})) == b"\xef\xbb\xbf\xc3\xa2ge\n1\n"


def test_windows_leaves_a_formula_alone(run, monkeypatch):
    given = {}
    monkeypatch.setattr(jaxsel.cli, "app", lambda **options: sys.exit(given.update(options)))
    run("fit data.csv")
    assert given == {"windows_expand_args": False}
