"""The agent's core knows no framework, and reaches pytorch/ and jax/ only through framework.py."""

import ast
import re
import sys

import pytest
from watched import AGENT

PACKAGE = AGENT / "tenscope"
CORE = sorted(PACKAGE.glob("*.py"))
# PyTorch's names, and the attributes by which its objects could be used without an import.
FRAMEWORK_WORDS = re.compile(
    r"torch|cuda|nccl|aten\.|autograd|dynamo|fsdp|dtensor|jax|flax|optax|nnx", re.IGNORECASE
)
FRAMEWORK_ATTRIBUTES = {
    *("_parameters", "_buffers", "_modules", "named_parameters", "named_modules", "state_dict"),
    *("param_groups", "requires_grad", "grad", "grad_fn", "detach", "numel", "data_ptr", "cpu"),
}


def nodes_of(path):
    """Without docstrings, which may give PyTorch as an example."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    return [
        node for node in nodes if not (isinstance(node, ast.Constant) and id(node) in docstrings)
    ]


def words_of(path):
    for node in nodes_of(path):
        yield from (field for _, field in ast.iter_fields(node) if isinstance(field, str))


def absolute_imports(path):
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


@pytest.mark.parametrize("path", CORE, ids=lambda path: path.name)
def test_the_core_names_no_framework(path):
    allowed = {"pytorch", "PyTorch", "jax", "Jax"} if path.name == "framework.py" else set()
    assert set(filter(FRAMEWORK_WORDS.search, words_of(path))) == allowed
    attributes = {node.attr for node in nodes_of(path) if isinstance(node, ast.Attribute)}
    assert not attributes & FRAMEWORK_ATTRIBUTES


def test_only_a_frameworks_folder_imports_more_than_the_standard_library():
    for path in [*CORE, *(PACKAGE / one / "__init__.py" for one in ("pytorch", "jax"))]:
        assert set(absolute_imports(path)) <= sys.stdlib_module_names, path
    for path in PACKAGE.glob("pytorch/*.py"):
        assert set(absolute_imports(path)) <= {*sys.stdlib_module_names, "torch"}, path
    for path in PACKAGE.glob("jax/*.py"):
        assert set(absolute_imports(path)) <= {*sys.stdlib_module_names, "jax", "numpy"}, path


def test_a_program_without_a_framework_loads_none(lab):
    source = """
        import sys, numpy, tenscope
        tenscope.watch({"weight": numpy.ones(2)}, break_on_nan=True)
        tenscope.step()
        print(sorted(name for name in sys.modules if "torch" in name or "jax" in name))
        """
    lines, errors = lab.python("-m", "tenscope", lab.write(source)).finish()
    assert lines == ["['tenscope.jax', 'tenscope.pytorch']"] and "failed" not in errors
