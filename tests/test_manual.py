"""Run the code in the README and the manual, and each example at a small size."""

import doctest
import inspect
import multiprocessing
import os
import re
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from brief import brief_fits
from sklearn import config_context

import skpref
from skpref import WCDTransformer, datasets

ROOT = Path(__file__).parent.parent
# A block of code, and the output that the page shows right below it, if any.
BLOCK = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
BLOCKS = {
    page.name: BLOCK.findall(page.read_text("utf-8"))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
CORPUS, VECTORS = "--corpus corpus", "--embeddings vectors.bin"
EXAMPLES = {
    "quickstart.py": ("", "is about baking"),
    "bbcsport.py": (f"{CORPUS} {VECTORS} --size 30", "tf-idf with L1"),
    "intents.py": (f"{CORPUS} --few 3", "learned vote"),
    "own_texts.py": ("texts.csv --several", "learned vote"),
    "reuse_graph.py": (f"{CORPUS} {VECTORS} --max-k 3", "one cached graph"),
    "season.py": ("races.csv --first 9", "equal chances"),
    "elections.py": ("ballots.soi --transfers --plot plot.png", "mango"),
    "generating.py": ("ballots.soi --plot plot.png", "are in plot.png"),
    "benchmarks/contextual.py": ("ballots.soi --repeats 1", "choix's time"),
    "compare_models.py": ("few.blt few.blt --elections 2", "mean of 2"),
    "leaderboard.py": ("--plot plot.png", "Otters"),
    "survey.py": ("--n-iter 10 --plot plot.png", "Willingness to pay"),
    "benchmarks/surveys.py": (
        "survey.csv --only peers coverage best_worst --scale 0.005",
        "Best-worst, counts",
    ),
    "history.py": ("--players Otters Voles", "The history is in history.png"),
    "benchmarks/forecasts.py": ("", "x our time"),
    "benchmarks/races.py": ("--only forecasts coverage --scale 0.01", "intervals hold"),
    "benchmarks/boards.py": ("--only covariates --scale 0.08", "100 covariates"),
    "benchmarks/contests.py": (
        "--only speed coverage --scale 0.005 --repeats 1",
        "evalica, one fit",
    ),
    "benchmarks/serving.py": (
        f"{CORPUS} --repeats 1 --sizes 300 --only message learned reasons pairs scale",
        "from gensim is",
    ),
    "benchmarks/wmd.py": (
        f"vectors.bin {CORPUS} --pairs 20 --repeats 1",
        "equal to exhaustive: True",
    ),
    "benchmarks/first_use.py": (f"--script {os.devnull} --repeats 1", "first run"),
    "benchmarks/releases.py": (
        "--only contextual --ballots ballots.soi --repeats 1",
        "times this one's; worst R-hat",
    ),
    "benchmarks/ranking_accuracy.py": ("ballots.soi --scale 0.005", "Popularity"),
    "benchmarks/rankings.py": ("ballots.soi --scale 0.01 --repeats 1", "200 x 10 of"),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, start_method):
    """Run a script as the main program in a scratch folder, and return its output."""
    monkeypatch.chdir(tmp_path)
    get_context = multiprocessing.get_context
    monkeypatch.setattr(
        multiprocessing,
        "get_context",
        lambda method=None: get_context(start_method if method == "spawn" else method),
    )

    def run(script, *arguments, data=tmp_path):
        monkeypatch.setenv("SKPREF_DATA", str(data))
        monkeypatch.setattr(sys, "argv", [str(script), *arguments])
        monkeypatch.syspath_prepend(script.parent)
        try:
            with config_context(), plt.rc_context():
                runpy.run_path(str(script), run_name="__main__")
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    yield run
    plt.close("all")


def same_output(shown, printed):
    """Compare word by word. Chance or rounding may move a last decimal by one."""

    def same(one, other):
        if all(re.fullmatch(r"-?\d+\.\d+", word) for word in (one, other)):
            unit = 10.0 ** -len(one.partition(".")[2])
            return abs(float(one) - float(other)) < 1.5 * unit
        return one == other

    shown, printed = shown.split(), printed.split()
    return len(shown) == len(printed) and all(map(same, shown, printed))


def check_blocks(blocks, run, folder, **options):
    """Run the blocks as one script, and hold each shown output to the printed one."""
    script = folder / "page.py"
    script.write_text('print("\\f")\n'.join(code for code, _ in blocks), "utf-8")
    is_checked = any(shown or "assert " in code for code, shown in blocks)
    with nullcontext() if is_checked else brief_fits():
        outputs = run(script, **options).split("\f")
    for (_, shown), printed in zip(blocks, outputs, strict=True):
        assert not shown or same_output(shown, printed), printed


@pytest.mark.parametrize("page", [page for page in BLOCKS if BLOCKS[page]])
def test_code_in_the_manual_prints_what_is_shown(page, run, tmp_path):
    offline = [block for block in BLOCKS[page] if "fetch_" not in block[0]]
    check_blocks(offline, run, tmp_path)


def test_code_on_downloaded_data_prints_what_is_shown(cached, run, tmp_path):
    online = [x for blocks in BLOCKS.values() for x in blocks if "fetch_" in x[0]]
    check_blocks(online, run, tmp_path, data=cached("bbcsport-fulltext.zip").parent)


def test_the_readme_shows_the_output_of_every_block():
    assert all(shown for _, shown in BLOCKS["README.md"])


@pytest.mark.parametrize("printed", ["fig 0.34", "pear 0.32", "fig", "fig 0.32 0.1"])
def test_other_output_is_noticed(printed):
    assert same_output("fig 0.32", "fig   0.33") and not same_output(
        "fig 0.32", printed
    )


@pytest.mark.parametrize(
    "name", [name for name in skpref.__all__ if isinstance(getattr(skpref, name), type)]
)
def test_every_class_has_an_example_for_the_doctests_to_find(name):
    module = inspect.getmodule(getattr(skpref, name))
    found = {test.name: test for test in doctest.DocTestFinder().find(module)}
    assert found[f"{module.__name__}.{name}"].examples


@pytest.fixture
def own_data(tmp_path):
    texts = datasets.load_sample_texts()
    for i, (text, label) in enumerate(zip(texts.data, texts.target, strict=True)):
        (tmp_path / "corpus" / str(label)).mkdir(parents=True, exist_ok=True)
        (tmp_path / "corpus" / str(label) / f"{i}.txt").write_text(text)
    table = {"text": texts.data, "label": [f"topic{y}" for y in texts.target]}
    pd.DataFrame(table).to_csv(tmp_path / "texts.csv")
    learned = WCDTransformer().fit(texts.data)
    with (tmp_path / "vectors.bin").open("wb") as file:  # word2vec's binary format.
        file.write(b"%d %d\n" % learned.vectors_.shape)
        for word, vector in zip(learned.vocabulary_, learned.vectors_, strict=True):
            file.write(f"{word} ".encode() + vector.astype("<f4").tobytes())
    ballots = datasets.load_sample_ballots(as_frame=True).data
    datasets.write_preflib(tmp_path / "ballots.soi", ballots)
    datasets.write_blt(tmp_path / "few.blt", ballots.dropna()[:9], seats=2)
    races = ballots.dropna().head(9).rename_axis(index="race", columns="driver")
    races.stack().rename("position").to_csv(tmp_path / "races.csv")
    survey = datasets.load_sample_survey()
    table = survey.data.assign(option=survey.data.index % 4 + 1, chosen=survey.target)
    table.drop(columns="brand").fillna(0)[:400].to_csv(
        tmp_path / "survey.csv", index=False
    )
    return tmp_path


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_run(name, run, own_data):
    script, (arguments, expected) = ROOT / "examples" / name, EXAMPLES[name]
    assert "usage:" in run(script, "--help")
    with brief_fits() if arguments else nullcontext():
        assert expected in run(script, *arguments.split())


def test_no_example_is_left_out():
    folder = ROOT / "examples"
    scripts = {path.relative_to(folder).as_posix() for path in folder.rglob("*.py")}
    shared = {
        f"benchmarks/{name}.py" for name in ("arena_timer", "baseline", "measure")
    }
    assert scripts - shared == set(EXAMPLES)
