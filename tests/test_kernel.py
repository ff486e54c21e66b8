import ast
from pathlib import Path

import streamfuse

MODULES = [ast.parse(path.read_text()) for path in Path(streamfuse.__file__).parent.rglob("*.py")]


def decorated(node, *names):
    return any(getattr(each, "id", None) in names for each in getattr(node, "decorator_list", ()))


def test_only_compiled_code_calls_a_step():
    """From Python, it would crash the process."""
    steps = {node.name for module in MODULES for node in module.body if decorated(node, "step")}
    assert "iou" in steps
    for module in MODULES:
        python = [node for node in module.body if not decorated(node, "step", "kernel")]
        nodes = [each for node in python for each in ast.walk(node)]
        ours = [n for n in nodes if isinstance(n, ast.ImportFrom) and "streamfuse" in n.module]
        imported = {alias.name for each in ours for alias in each.names} & steps
        own = {node.name for node in module.body if decorated(node, "step")}
        called = {getattr(each.func, "id", None) for each in nodes if isinstance(each, ast.Call)}
        assert not called & (imported | own)
