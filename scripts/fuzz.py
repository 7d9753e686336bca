"""Coverage-guided fuzzing of the CoNLL-U reader, the tokenizer and the model loader.

Arguments go to libFuzzer. Any exception except TreestillError is a failure, and so is lost text.
"""

import json
import shutil
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp

import atheris

with atheris.instrument_imports(include=["treestill"]):
    import treestill.runtime.onnx_annotator
    import treestill.runtime.parser
    from treestill.corpus.conllu import format_sentence, parse_conllu
    from treestill.corpus.misc import parse_spacing

STORED = Path(__file__).parent.parent / "tests/data/stored"
MODEL = Path(shutil.copytree(STORED / "format-1-network", Path(mkdtemp(), "model")))
FILES = {path: path.read_bytes() for path in sorted(MODEL.rglob("*")) if path.is_file()}
CONLLU = (STORED / "format-1-network.conllu").read_bytes()[:900]
TOKENIZERS = [treestill.load(name).tokenizer for name in ("de", "sv")]


def splice_bytes(original: bytes, data: bytes) -> bytes:
    """Insert `data[4:]` into `original`. `data[:4]` encodes the offset and the bytes to delete."""
    offset = int.from_bytes(data[:3]) % len(original)
    return original[:offset] + data[4:] + original[offset + sum(data[3:4]) % 8 :]


def fuzz_reader(data: bytes) -> None:
    """Check that any accepted CoNLL-U survives a round trip and can be scored."""
    with suppress(treestill.TreestillError):
        sentences = list(parse_conllu(splice_bytes(CONLLU, data).decode(errors="ignore")))
        written = "".join(map(format_sentence, sentences))
        assert "".join(map(format_sentence, parse_conllu(written))) == written
        treestill.evaluate(sentences, sentences)


def fuzz_tokenizer(data: bytes) -> None:
    """Check that the text can be reconstructed from the tokenizer's CoNLL-U."""
    text = data.decode(errors="ignore")
    for tokenizer in TOKENIZERS:
        if sentences := tokenizer.tokenize_text(text):
            output = "".join(map(format_sentence, sentences))
            rows = (row for sentence in parse_conllu(output) for row in sentence.get_token_rows())
            assert "".join("".join(parse_spacing(row.form, row.misc)) for row in rows) == text


def fuzz_loader(data: bytes) -> None:
    """Corrupt one file and update its checksum, so that the loader reads the file."""
    path, manifest_path = list(FILES)[sum(data[:1]) % len(FILES)], MODEL / "model.json"
    manifest, corrupt_content = (
        json.loads(FILES[manifest_path]),
        splice_bytes(FILES[path], data[1:]),
    )
    manifest["checksums"][path.relative_to(MODEL).as_posix()] = zlib.crc32(corrupt_content)
    manifest_path.write_text(json.dumps(manifest))
    path.write_bytes(corrupt_content)
    with suppress(treestill.TreestillError):
        treestill.load(MODEL)
    path.write_bytes(FILES[path])


def run_target(data: bytes) -> None:
    """Pass `data` to the target that its first byte selects."""
    (fuzz_reader, fuzz_tokenizer, fuzz_loader)[sum(data[:1]) % 3](data[1:])


if __name__ == "__main__":
    atheris.Setup(sys.argv, run_target)
    atheris.Fuzz()
