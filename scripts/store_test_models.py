"""Add tiny models of the current format, and their output, to tests/data/stored.

Run it once for each new format number. It never replaces an existing model.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import treestill
from treestill.features.vectors import FORMAT as VECTORS_FORMAT
from treestill.model_format.manifest import FORMAT

TESTS = Path(__file__).parent.parent / "tests"
STORED = TESTS / "data" / "stored"
CHAIN = {"buckets": 0, "subword_vectors": True, "tag_vectors": True, "head": "relative-pos"}
KINDS = {
    "network": {},
    "perceptron": {"kind": "perceptron"},
    "chain": {"folds": 2, "network": CHAIN},
}

if __name__ == "__main__":
    sys.path.insert(0, str(TESTS))
    import toy
    from conftest import TINY

    with TemporaryDirectory() as temporary_directory:
        treebank, config_path = (
            Path(temporary_directory, "toy.conllu"),
            Path(temporary_directory, "tiny.toml"),
        )
        treestill.write_conllu(toy.treebank(150, 0), treebank)
        config_path.write_text(TINY)
        if not (vectors := STORED / f"vectors-format-{VECTORS_FORMAT}.npz").exists():
            embeddings = treestill.embed(
                treebank, vectors, config=treestill.load_config(path=config_path)
            )
            np.savetxt(vectors.with_suffix(".txt"), embeddings.of(["Hund", "Hundchen"]))
        for kind, changes in KINDS.items():
            if not (model_directory := STORED / f"format-{FORMAT}-{kind}").exists():
                config = treestill.load_config(path=config_path, **changes)
                treestill.train(
                    treebank, model_directory, config=config, workers=1, vectors=vectors
                )
                nlp = treestill.load(model_directory)
                treestill.parse_files(
                    nlp, STORED / "input.txt", model_directory.with_suffix(".conllu")
                )
