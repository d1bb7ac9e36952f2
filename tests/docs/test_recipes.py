"""Each recipe's scenario passes."""

import subprocess

import pytest
from rig import ROOT, midcall

RECIPES = sorted(folder.name for folder in (ROOT / "examples/recipes").iterdir() if folder.is_dir())


@pytest.fixture(scope="module")
def private_key():
    return subprocess.check_output(["openssl", "genrsa", "2048"], text=True)


@pytest.mark.parametrize("recipe", RECIPES)
def test_scenario(recipe, private_key):
    midcall("test", ROOT / "examples/recipes" / recipe / "scenario.yaml", env={"GOOGLE_PRIVATE_KEY": private_key})
