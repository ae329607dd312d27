"""Installs the lowest version of each direct dependency, then runs the quick tests of each layer.

python scripts/lowest_versions.py [PYTEST ARGUMENT...]
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
EXTRAS = ("serve", "cluster", "postgres")
TEST_TOOLS = ("httpx", "hypothesis", "pandas", "playwright", "pyarrow", "pytest", "xlsxwriter")
TESTS = ("tests/io", "tests/cli", "tests/report/test_plots.py", "tests/store", "tests/service")


def lowest(requirement: str) -> str:
    """`name>=1.2,<2; marker` as `name==1.2.*; marker`: the last patch of the oldest release."""
    wanted, semicolon, marker = requirement.partition(";")
    return f"{wanted.split(',')[0].replace('>=', '==')}.*{semicolon}{marker}"


def main() -> int:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [each for name in EXTRAS for each in project["optional-dependencies"][name]]
    pins = [lowest(each) for each in project["dependencies"] + extras if ">=" in each]
    with tempfile.TemporaryDirectory() as home:
        python = Path(home) / "bin" / "python"
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", ROOT, *pins, *TEST_TOOLS], check=True)
        tests = sys.argv[1:] or [*TESTS, "--ignore=tests/service/test_schema.py"]
        return subprocess.run([python, "-m", "pytest", "-q", *tests], cwd=ROOT).returncode


if __name__ == "__main__":
    sys.exit(main())
