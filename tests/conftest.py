import os
import shutil
from types import SimpleNamespace

import pytest
import toy
from hypothesis import HealthCheck, settings

import treestill
from treestill.training import data

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

TINY = """
[network]
buckets = 1024
embedding = 14
hidden = 14
layers = 2
tag_width = 16
arc_width = 16
relation_width = 16
[training]
passes = 14
batch_words = 200
learning_rate = 2e-2
dropout = 0.05
[student_training]
batch_words = 200
learning_rate = 2e-2
[intermediate_network]
embedding = 22
hidden = 22
arc_width = 16
relation_width = 16
[intermediate_training]
passes = 3
[fine_tuning]
passes = 2
[teacher_training]
passes = 2
[tagger_network]
embedding = 22
buckets = 1024
hidden = 14
[tagger_training]
passes = 14
learning_rate = 2e-2
[vectors]
dimensions = 8
[perceptron]
passes = 3
tagger_passes = 3
folds = 2
"""


@pytest.fixture(scope="session", autouse=True)
def use_one_training_thread():
    """Train on one thread: more slow down tiny networks, especially on a busy machine."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "resolve_worker_count", lambda _: 1)
        yield


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """A toy treebank, raw text, and the settings of a tiny network."""
    directory = tmp_path_factory.mktemp("toy")
    paths = {name: directory / f"{name}.conllu" for name in ("train", "dev", "test")}
    for seed, (path, size) in enumerate(zip(paths.values(), (150, 40, 40), strict=True)):
        treestill.write_conllu(toy.treebank(size, seed), path)
    (directory / "raw.txt").write_text(
        "".join(s.text + "\n" for s in toy.treebank(600, 9)), "utf-8"
    )
    (directory / "tiny.toml").write_text(TINY)
    return SimpleNamespace(**paths, raw=directory / "raw.txt", config=directory / "tiny.toml")


@pytest.fixture(scope="session")
def tiny(files):
    return lambda preset=None, **changes: treestill.load_config(preset, files.config, **changes)


@pytest.fixture(scope="session")
def trained(files, tmp_path_factory):
    """A toy model's directory and settings, and the model in float."""
    directory = tmp_path_factory.mktemp("trained") / "toy"
    # With fewer passes, whether it learns everything depends on the processor's rounding.
    (settings := directory.with_suffix(".toml")).write_text(
        TINY.replace("passes = 14", "passes = 30")
    )
    config = treestill.load_config(path=settings)
    model = treestill.train(files.train, directory, dev=files.dev, config=config, workers=1)
    return SimpleNamespace(directory=directory, settings=settings, model=model)


@pytest.fixture(scope="session")
def de():
    return treestill.load("de")


@pytest.fixture(scope="session")
def nl():
    return treestill.load("nl")


@pytest.fixture(scope="session")
def sv():
    return treestill.load("sv")


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        assert not os.environ.get("CI"), "CI must have a browser"
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)
