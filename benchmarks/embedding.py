"""`embed` beside gensim's FastText skipgram, with the same text and settings, in the same run.

TEXT has a sentence a line, with spaces between tokens. Both times include reading the text and
building the vocabulary, and neither includes imports or compilation. GENSIM_PYTHON is an
interpreter that has gensim, which may have no build for this one.
"""

import argparse
import subprocess
import time
from pathlib import Path

from common import record

import treestill

GENSIM_SCRIPT = """
import time
from gensim.models import FastText
start = time.perf_counter()
FastText(**{settings!r})
print(time.perf_counter() - start)
"""


def measure_rates(text: Path, preset: str, threads: int, gensim_python: str) -> dict[str, int]:
    """Return the words per second of both programs, for one epoch with the settings `preset`."""
    config = treestill.load_config(preset, vectors={"passes": 1, "min_count": 5, "fold": False})
    vectors_config, word_count = config.vectors, len(text.read_text("utf-8").split())
    treestill.embed(__file__, input="tokens", config=config)  # Compiles the kernel.
    start = time.perf_counter()
    vectors = treestill.embed(text, input="tokens", config=config, workers=threads)
    seconds = {"treestill": time.perf_counter() - start}
    settings = dict(  # noqa: C408
        corpus_file=str(text),
        sg=1,
        vector_size=vectors_config.dimensions,
        window=vectors_config.window,
        negative=vectors_config.negatives,
        min_count=vectors_config.min_count,
        sample=vectors_config.subsampling,
        min_n=vectors_config.shortest_ngram,
        max_n=vectors_config.longest_ngram,
        bucket=len(vectors.ngrams),
        epochs=vectors_config.epochs,
        workers=threads,
    )
    command = [gensim_python, "-c", GENSIM_SCRIPT.format(settings=settings)]
    seconds["gensim"] = float(subprocess.check_output(command))
    return {name: round(word_count / elapsed) for name, elapsed in seconds.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("gensim_python")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    for preset in ("default", "paper-bilstm"):
        rates = measure_rates(args.text, preset, args.threads, args.gensim_python)
        record("embedding", preset, rates)
