"""What the tests and the examples in docstrings share."""

from importlib.util import find_spec

import pytest

import likemind

HAS_PYTORCH = find_spec("torch") is not None
_IMPORTS_PYTORCH = ("network", "training", "transformer")
collect_ignore = [f"src/likemind/models/neural/{name}.py" for name in _IMPORTS_PYTORCH]


def pytest_runtest_setup(item):
    if not HAS_PYTORCH and any(
        word in item.nodeid for word in ("sasrec", "neural", "sequences.md")
    ):
        pytest.skip("PyTorch is not installed")


@pytest.fixture(autouse=True)
def _docstring_examples(request, doctest_namespace):
    """They have `lm`, and a folder of their own."""
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["lm"] = likemind
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
