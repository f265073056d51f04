"""The manual's code runs and prints what it shows, its links resolve, and the studies run.

`python tests/test_manual.py` rewrites the outputs and pictures that the pages' code makes.
"""

import inspect
import io
import re
import runpy
import shutil
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import robfit
from robfit import options

ROOT = Path(__file__).resolve().parents[1]
MANUAL = ROOT / "vignettes"
PAGES = [ROOT / "README.md", *sorted(MANUAL.glob("*.md"))]
STUDIES = sorted(set(MANUAL.glob("studies/*.py")) - {MANUAL / "studies" / "common.py"})
LINES = r"(?:(?!```).*\n)*"
EXAMPLE = re.compile(
    rf"^```python\n(?P<code>{LINES})```\n(?:\s*```text\n(?P<shown>{LINES})```)?", re.M
)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("Agg")
    yield
    plt.close("all")


def read(page):
    return page.read_text(encoding="utf-8")


def run_examples(page):
    """Each example of the page, with what it printed."""
    text, namespace = read(page), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        above = "\n" * text.count("\n", 0, example.start("code"))  # for a traceback's line numbers
        with redirect_stdout(io.StringIO()) as printed:
            exec(compile(above + example["code"], str(page), "exec"), namespace)
        yield example, re.sub(r" +$", "", printed.getvalue(), flags=re.M)


def prose(page):
    return re.sub(r"```.*?```", "", read(page), flags=re.S)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_examples_print_what_the_page_shows(page):
    results = list(run_examples(page))
    assert len(results) == read(page).count("```python"), "a block is indented or not closed"
    for example, printed in results:
        if example["shown"] is not None:
            assert printed == example["shown"], "`python tests/test_manual.py` rewrites outputs"


@each_page
def test_links_resolve(page):
    text = re.sub(r"`[^`\n]*`", "", prose(page))
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def public_names():
    """What the package exports, with the options, the members and everyone's parameters."""
    exported = [getattr(robfit, name) for name in robfit.__all__]
    members = {
        name: getattr(kind, name)
        for kind in (robfit.Fit, robfit.Path, robfit.Summary, robfit.Stability)
        for name in dir(kind)
        if not name.startswith("_")
    }
    tables = options.LOSSES, options.PENALTIES, options.FAMILIES, options.LEVERAGES, options.RULES
    choices = [kind for table in tables for kind in table.values()]
    functions = filter(inspect.isfunction, [*exported, *members.values()])
    parameters = {
        name for each in (*choices, *functions) for name in inspect.signature(each).parameters
    }
    strings = {name for table in tables for name in table}
    names = {*robfit.__all__, *members, *parameters, *strings, *options.NAMES}
    return {name for name in names - {"self"} if not name.startswith("_")}


def test_the_reference_names_every_public_name_and_option():
    code = " ".join(re.findall(r"`([^`\n]+)`", read(MANUAL / "api.md")))
    assert public_names() - set(re.findall(r"\w[\w-]*", code)) == set()


@pytest.mark.parametrize("script", STUDIES, ids=lambda script: script.name)
def test_a_study_runs_and_the_manual_shows_it(script, monkeypatch, capsys):
    arguments, needs_r = ["--runs", "1"], script.with_suffix(".R").exists()
    if needs_r:
        arguments += ["--only", "Counts, outliers"]
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")
    printed, page = capsys.readouterr().out, read(MANUAL / "studies.md")
    assert f"python vignettes/studies/{script.name}" in page
    if printed.startswith("Skipped"):
        pytest.skip(printed)
    assert re.search(r"\d", printed) and not re.search(r"\b(nan|inf)\b", printed, re.I)
    if not needs_r:
        assert Path(f"{script.stem}.png").exists() and f"figures/{script.stem}.png" in page


def rewrite(page):
    text = read(page)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for example, printed in reversed(list(run_examples(page))):
            if example["shown"] is not None:
                text = text[: example.start("shown")] + printed + text[example.end("shown") :]
        for picture in Path().glob("*.png"):
            if f"figures/{picture}" in text:
                shutil.copy(picture, MANUAL / "figures")
    page.write_text(text, encoding="utf-8")
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in PAGES:
        rewrite(page)
