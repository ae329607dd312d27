"""Each peer lives in an environment of its own, which is made on first use."""

import os
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("LIKEMIND_PEERS", "~/.cache/likemind-peers")).expanduser()
# LensKit and myFM need Python 3.12.5 or newer. LensKit brings about 6 GB with PyTorch.
REQUIREMENTS = {
    "cornac": "cornac==3.0.1",
    "implicit": "implicit==0.7.3",
    "irspack": "irspack==0.5.2",
    "lenskit": "lenskit==2026.4.0",
    "myfm": "myfm==0.5.0",
    "rectools": "rectools[torch,catboost]==0.19.0",
    "similaripy": "similaripy==0.7.0",
    "surprise": "scikit-surprise==1.1.5",
}


def python_of(tool: str, *extra_packages: str) -> Path:
    """The interpreter that has `tool`. LIKEMIND_PEER_PYTHON names the one to build from."""
    if tool == "likemind":
        return Path(sys.executable)
    home = CACHE / tool
    python, record = home / "bin" / "python", home / "installed.txt"
    # RecTools needs NumPy 1, which later releases of pyarrow refuse.
    wanted = [
        REQUIREMENTS[tool],
        "pandas",
        "pyarrow<19" if tool == "rectools" else "pyarrow",
        *extra_packages,
    ]
    installed = record.read_text().split() if record.exists() else []
    if not set(wanted) <= set(installed):
        if not python.exists():
            base = os.environ.get("LIKEMIND_PEER_PYTHON", sys.executable)
            subprocess.run([base, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *wanted], check=True)
        record.write_text("\n".join(sorted({*installed, *wanted})))
    return python


def public_set(name: str) -> str:
    """A folder under LIKEMIND_TEST_DATA, or else the name, which `likemind.load` downloads."""
    folder = Path(os.environ.get("LIKEMIND_TEST_DATA", "")) / name
    return str(folder.resolve()) if folder.is_dir() else name
