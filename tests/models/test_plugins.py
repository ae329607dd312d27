import shutil
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_model.py"


def test_an_entry_point_makes_a_model_available_to_every_command(python, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    package = tmp_path / "own_model-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: own-model\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text(
        "[likemind.models]\nfavourite-category = own_model:FavouriteCategory\n"
    )
    python("-m", "likemind", "train", "demo:rows=5000", "-m", "favourite-category", "--out", "m")
    lists = python("-m", "likemind", "recommend", "m", "--history", "sku-1")
    assert lists.stdout.count(",model") == 10, lists.stderr
    shutil.rmtree(package)
    assert "Unknown model 'favourite-category'" in python("-m", "likemind", "recommend", "m").stderr


def test_an_outside_model_can_run_the_conformance_suite(python, tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    (tmp_path / "test_own.py").write_text(
        "import own_model\nfrom likemind.models import conformance\n"
        "class TestOwn(conformance.Conformance):\n    spec = 'favourite-category'\n"
    )
    done = python("-m", "pytest", "-q", "test_own.py")
    assert done.returncode == 0, done.stdout
