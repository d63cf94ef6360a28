"""The manual's examples run, its links resolve, and it covers the public names."""

import inspect
import re
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import switchfit as sf

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ESTIMATORS = [
    sf.SwitchedODE,
    sf.HybridODE,
    sf.SwitchedARX,
    sf.FlaggedRegressor,
    sf.GuardedRegressor,
]
FENCE = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")
NUMBER = re.compile(r"(?<![\w.])\d+(?:\.\d+)?(?:e[-+]\d+)?")


def text(page):
    return page.read_text("utf-8")


def prose(page):
    return FENCE.sub("", text(page))


def links(page):
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def run_examples(page):
    namespace = {}
    for block in FENCE.finditer(source := text(page)):
        if block[1] == "python":
            lines_before = "\n" * source.count("\n", 0, block.start(2))
            exec(compile(lines_before + block[2], page, "exec"), namespace)


@each_of([page for page in PAGES if "```python" in text(page)])
@pytest.mark.filterwarnings("error::switchfit.FitWarning")
def test_the_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    run_examples(page)


def test_the_readme_shows_the_real_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_examples(PAGES[0])
    outputs = capsys.readouterr().out, dict(FENCE.findall(text(PAGES[0])))["text"]
    assert NUMBER.sub("#", outputs[0]) == NUMBER.sub("#", outputs[1])
    np.testing.assert_allclose(*(np.array(NUMBER.findall(each), float) for each in outputs), 5e-3)


@each_of(PAGES)
def test_relative_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), link


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in PAGES[1:]} <= set(links(PAGES[0]))


def test_the_api_page_names_everything_public():
    assert not set(sf.__all__) - set(re.findall(r"`(\w+)`", text(ROOT / "docs" / "api.md")))


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_argument_is_documented(estimator):
    section = inspect.getdoc(estimator).split("Parameters\n")[1].split("\nAttributes\n")[0]
    entries = re.findall(r"(?m)^(\w[\w, ]*?)(?: :|$)", section)
    documented = {name for entry in entries for name in entry.split(", ")}
    assert documented == set(estimator().get_params())
