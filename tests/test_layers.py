import ast
import subprocess
import sys

import pytest

LAYERS = (
    "errors workers records files anatomy registration preparation cohort meta network rivals training twin "
    "methods planning report storage simulation inspection export comparison validation demo viewer cli"
)


def imports(paths):
    nodes = [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return names | {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}


@pytest.mark.parametrize("layer", LAYERS.split())
def test_imports_point_downwards(root, layer):
    paths = [*root.glob(f"cardiotwin/{layer}.py"), *root.glob(f"cardiotwin/{layer}/*.py")]
    used = {name.split(".")[1] for name in imports(paths) if name.startswith("cardiotwin.")}
    assert paths and used <= set(LAYERS.split()[: LAYERS.split().index(layer) + 1])


def test_every_module_has_a_layer(root):
    assert {path.stem for path in root.glob("cardiotwin/[!_]*") if path.name != "py.typed"} == set(LAYERS.split())


def test_the_solver_stands_alone(root):
    assert not {name.split(".")[0] for name in imports(root.glob("pde_sim/*.py"))} & {"torch", "cardiotwin"}


def modules_after(code):
    command = [sys.executable, "-c", f"import sys; {code}; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_help_needs_no_heavy_library():
    assert not {"torch", "numba", "pyvista", "scipy"} & modules_after("import cardiotwin.cli as c; c.build_parser()")


def test_a_twin_needs_none_of_the_slowest_libraries():
    code = "import cardiotwin.methods.personalize, cardiotwin.methods.meta, cardiotwin.storage, cardiotwin.report.page"
    assert not {"torch_geometric", "torch._dynamo", "pandas", "sklearn", "optuna"} & modules_after(code)
