import pytest

import likemind as lm


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a file in the test's folder."""

    def write(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def rows(write):
    """The rows that a file with this content is read as."""
    return lambda content, name="data.csv", **options: (
        lm.load(write(content, name), **options).to_frame().rows()
    )
