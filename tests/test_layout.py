"""Who may import whom. Imports inside functions and for type checkers count too."""

import ast
import graphlib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skpref

# A room is a folder of the package. Single modules and `_compile` serve all rooms.
MAY_IMPORT = {
    "_compile": set(),
    "_data": set(),
    "_sampling": set(),
    "ranking": {"_data", "_sampling"},
    "choice": {"_data", "_sampling", "ranking"},
    "wmd": set(),
    "datasets": {"_data", "ranking"},
    "_upgrades": {"_data", "_sampling", "ranking", "choice", "wmd"},
    "plotting": {"_data", "ranking", "choice", "wmd"},
}
ONLY_IN = {"matplotlib": "plotting", "numba": "_compile", "llvmlite": "_compile"}
# It reads the version when an estimator is pickled, long after the import.
READS_THE_VERSION = "skpref._stored", "skpref"


def import_graph(root):
    """Map each module of the package to the modules that it imports."""
    files = {}
    for file in root.rglob("*.py"):
        parts = file.relative_to(root.parent).with_suffix("").parts
        files[".".join(parts).removesuffix(".__init__")] = file, ".".join(parts[:-1])
    graph = {module: set() for module in files}
    for module, (file, package) in files.items():
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), package)
                names = (f"{base}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in files else base for name in names}
        graph[module] -= {
            to for to in graph[module] if (module, to) == READS_THE_VERSION
        }
    return graph


def room_of(module):
    return [*module.split("."), None][1]


def forbidden_imports(graph):
    found = set()
    for module, imported in graph.items():
        room = room_of(module)
        allowed = {room, "_compile", *MAY_IMPORT.get(room, ())}
        for other in imported:
            library = other.split(".")[0]
            if library != "skpref":
                wrong = ONLY_IN.get(library, room) != room
            elif module == "skpref":
                wrong = room_of(other) == "plotting"  # matplotlib is optional.
            else:  # The top of the package imports every room.
                wrong = (
                    other == "skpref" or room_of(other) in MAY_IMPORT.keys() - allowed
                )
            if wrong:
                found.add((module, other))
    return found


def modules_in_a_cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return set(error.args[1])
    return set()


@pytest.fixture(scope="module")
def graph():
    return import_graph(Path(skpref.__file__).parent)


def test_every_room_has_a_rule(graph):
    assert {room_of(m) for m in graph if m.count(".") > 1} <= MAY_IMPORT.keys()


def test_imports_run_one_way_and_libraries_stay_in_their_rooms(graph):
    assert "skpref._compile" in graph["skpref._sampling._hamiltonian"]
    assert forbidden_imports(graph) == set()


def test_no_modules_import_each_other(graph):
    assert modules_in_a_cycle(graph) == set()


def planted(folder, sources):
    empty = "__init__", "_tools", "ranking/__init__", "ranking/_a", "wmd/_b"
    for name, source in (dict.fromkeys(empty, "") | sources).items():
        file = folder / "skpref" / f"{name}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    return import_graph(folder / "skpref")


@pytest.mark.parametrize("file", ["wmd/_b", "wmd/__init__", "_data/_c", "_tools"])
@pytest.mark.parametrize(
    ("source", "imported"),
    [
        ("import os, skpref.ranking._a as a", "skpref.ranking._a"),
        ("from skpref import (\n_tools,\nranking)", "skpref.ranking"),
        ("from skpref import MallowsEstimator", "skpref"),
        ("from {up} import ranking", "skpref.ranking"),
        ("def f():\n    from {up}ranking._a import x", "skpref.ranking._a"),
        ("if True: from numba.core import types", "numba.core"),
        ("import matplotlib.pyplot", "matplotlib.pyplot"),
    ],
)
def test_a_planted_import_is_found(file, source, imported, tmp_path):
    graph = planted(tmp_path, {file: source.format(up="." * len(file.split("/")))})
    module = f"skpref/{file}".removesuffix("/__init__").replace("/", ".")
    assert forbidden_imports(graph) == {(module, imported)}


def test_a_planted_cycle_is_found(tmp_path):
    chain = {"wmd/_b": "from . import _c", "wmd/_c": "from skpref.wmd._d import x"}
    assert not modules_in_a_cycle(planted(tmp_path, chain | {"wmd/_d": "x = 1"}))
    back = {"wmd/_d": "if TYPE_CHECKING:\n    from ._b import y"}
    cycle = modules_in_a_cycle(planted(tmp_path, chain | back))
    assert cycle == {"skpref.wmd._b", "skpref.wmd._c", "skpref.wmd._d"}
