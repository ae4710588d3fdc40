"""Enforce the dependency rules in docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).parents[1]
# Any component may import these modules.
UTILITY_MODULES = {"errors", "files", "metrics", "onnx_export", "onnx_sessions", "parallel", "resources"}
# A component is a direct submodule or subpackage of fer_kernels. `cli` is not listed: it may import all of them.
ALLOWED_IMPORTS = {
    "nn": set(),
    "models": {"nn"},
    "media": set(),
    "detection": {"media"},
    "metadata": {"media", "detection"},
    "datamodules": {"media", "detection"},
    "training": {"nn", "models", "media", "detection", "datamodules", "metadata"},
    "inference": {"media", "detection", "metadata"},
    "evaluation": {"media", "detection", "inference", "datamodules"},
    "study": {"datamodules", "training"},
    "app": {"media", "detection", "inference"},
} | {module: set() for module in UTILITY_MODULES}
COMPONENTS = sorted(ALLOWED_IMPORTS)
RUN_CLI_SCRIPT = """
import sys
from fer_kernels.cli.main import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    print("numpy imported:", "numpy" in sys.modules)
"""


def iter_ast_nodes(component):
    """Yield (path, node) for every node in the component's source files."""
    location = REPOSITORY_ROOT / ("app" if component == "app" else f"fer_kernels/{component}")
    paths = location.rglob("*.py") if location.is_dir() else [location.with_suffix(".py")]
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text())):
            yield path, node


def iter_imported_names(component):
    """Yield the dotted name of every absolute import in a component as a list, including imports inside functions."""
    for path, node in iter_ast_nodes(component):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield from (f"{node.module}.{alias.name}".split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert (component, node.level) == ("app", 1), f"{path}:{node.lineno}: unexpected relative import"


def find_imported_components(component):
    return {name[1] for name in iter_imported_names(component) if name[0] == "fer_kernels"}


def find_imported_packages(component):
    return {name[0] for name in iter_imported_names(component)}


def test_allowed_imports_lists_every_component():
    names = {path.stem for path in (REPOSITORY_ROOT / "fer_kernels").iterdir() if path.name != "py.typed"}
    public_names = {name for name in names if not name.startswith("_")}
    assert public_names | {"app"} == {"cli", *COMPONENTS}


@pytest.mark.parametrize("component", COMPONENTS)
def test_component_imports_only_allowed_components(component):
    assert find_imported_components(component) <= {component, *ALLOWED_IMPORTS[component], *UTILITY_MODULES}


@pytest.mark.parametrize("component", COMPONENTS)
def test_component_does_not_import_argparse(component):
    assert "argparse" not in find_imported_packages(component)


@pytest.mark.parametrize("component", COMPONENTS)
def test_component_does_not_call_print(component):
    call_sites = [
        f"{path}:{node.lineno}"
        for path, node in iter_ast_nodes(component)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "print"
    ]
    assert call_sites == []


def test_nn_depends_only_on_torch():
    assert find_imported_packages("nn") - sys.stdlib_module_names == {"torch", "fer_kernels"}
    assert find_imported_components("nn") == {"nn"}


@pytest.mark.parametrize(
    ("module", "forbidden_modules"),
    [("cli.main", {"numpy"}), ("models", {"lightning", "cv2", "onnxruntime"}), ("app.server", {"torch", "lightning"})],
)
def test_import_does_not_load_forbidden_modules(module, forbidden_modules):
    script = f"import sys, fer_kernels.{module}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert forbidden_modules & set(loaded_modules) == set()


@pytest.mark.parametrize(
    ("command_line", "expected_status"),
    [
        ("--version", 0),
        ("prepare --data.root .", 2),
        ("prepare --config missing", 2),
        ("prepare --config quickstart --unknown", 2),
        ("evaluate missing --config quickstart -o out", 2),
        ("export missing -o a.onnx", 2),
        ("export ferplus -o a.txt", 2),
        ("study run missing -o out", 2),
    ],
)
def test_cli_exits_early_without_importing_numpy(command_line, expected_status):
    command = [sys.executable, "-c", RUN_CLI_SCRIPT, *command_line.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (expected_status, "numpy imported: False")
