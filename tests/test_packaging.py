"""Recurra as users install it: into a new environment, and run far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from support.slot_models import travel, travel_model

ROOT = Path(__file__).parents[1]


class Environment:
    def __init__(self, folder):
        self.folder = folder
        venv.create(folder / "venv")
        self.packages = Path(
            sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}),
        )
        shutil.copy(ROOT / "tests/released/first/format-1.recurra", folder / "old.recurra")
        (folder / "data.jsonl").write_text("\n".join(map(json.dumps, travel())))

    def pip(self, *arguments):
        python = ["--python", self.folder / "venv/bin/python"]
        subprocess.run([sys.executable, "-m", "pip", "--quiet", *python, *arguments], check=True)

    def run(self, program, *arguments):
        variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [self.folder / "venv/bin" / program, *arguments]
        options = {"cwd": self.folder, "env": variables, "capture_output": True, "text": True}
        return subprocess.run(command, **options)

    def do_the_main_job(self):
        """Train with the tests' own PyTorch, which is too large to install again, then predict."""
        lent = self.packages / "pytorch.pth"
        lent.write_text(sysconfig.get_path("purelib"))
        trained = self.run("recurra", "train", "slots", "data.jsonl", "-o", "new.recurra")
        lent.unlink()
        assert trained.returncode == 0, trained.stderr
        self.predict("new.recurra")

    def predict(self, model):
        answer = self.run("recurra", "predict", model, "--json", "leave taipei on friday")
        slot = json.loads(answer.stdout)["slots"][0]
        assert (slot["slot"], slot["text"]) == ("from", "taipei")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    command = ["pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, ROOT]
    subprocess.run([sys.executable, "-m", *command], check=True)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def base(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("user"))
    environment.pip("install", "--no-compile", wheel)
    return environment


def test_the_wheel_holds_every_file_of_the_package_and_its_types(wheel):
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {path.relative_to(ROOT / "src").as_posix() for path in files}
    assert "recurra/py.typed" in packed


def test_the_base_install_has_no_pytorch_and_explains_without_it(base):
    assert "No module named 'torch'" in base.run("python", "-c", "import torch").stderr
    done = base.run("recurra", "explain", "old.recurra", "leave taipei", "-o", "page.html")
    assert done.returncode == 0, done.stderr
    assert "taipei" in (base.folder / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train slots data.jsonl -o other.recurra", "train"),
        ("train ocr data.jsonl -o other.recurra", "ocr"),
        ("serve old.recurra", "serve"),
        ("export old.recurra -o old.onnx", "onnx"),
        ("export old.recurra -o old.wasm", "native"),
    ],
)
def test_a_missing_extra_is_named(base, command, extra):
    done = base.run("recurra", *command.split())
    assert done.returncode == 1
    assert done.stderr.endswith(f'pip install ".[{extra}]"\n')


def test_the_wheel_does_the_main_job(base):
    base.do_the_main_job()


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_an_install_from_git_predicts(base):
    url = f"git+{ROOT.as_uri()}"
    base.pip("install", "--no-compile", "--force-reinstall", "--no-deps", url)
    (record,) = base.packages.glob("recurra-*.dist-info/direct_url.json")
    assert json.loads(record.read_text())["vcs_info"]["vcs"] == "git"
    travel_model().save(base.folder / "travel.recurra")
    base.predict("travel.recurra")
