"""Build the inflection lexicon of a bundled model: build_lexicon.py LANGUAGE DATA OUTPUT.

DATA has the UniMorph table `lexicons/LANGUAGE.tsv.xz` and the raw text `raw/LANGUAGE*.txt.xz`. The
tables of the package spacy-lookups-data fill the gaps of UniMorph. Only forms that occur in the
raw text are written.
"""

import argparse
import gzip
import json
from collections import Counter, defaultdict
from importlib.resources import files
from itertools import batched
from pathlib import Path

from treestill.corpus.misc import BLANK
from treestill.encoding.lexicon import Analysis, Lexicon
from treestill.io.atomic_writes import write_text
from treestill.io.streams import read_lines

PUNCTUATION = ".,;:!?()\"'„“”«»‚‘’"
MIN_COUNT = 2
"""Of a form in the raw text. Verbs need one occurrence, since their rare forms are irregular."""


def count_words(paths: list[Path]) -> Counter[str]:
    """Count the lower-cased words of text files."""
    chunks: Counter[str] = Counter()
    for path in paths:
        for lines in batched(read_lines(path), 10_000, strict=False):
            chunks.update(" ".join(lines).split())
    counts: Counter[str] = Counter()
    for chunk, count in chunks.items():
        counts[chunk.strip(PUNCTUATION).lower()] += count
    return counts


def read_spacy_table(language: str, name: str) -> dict:
    """Return a table of spacy-lookups-data, which is empty if the language has none."""
    path = files("spacy_lookups_data") / "data" / f"{language}_lemma_{name}.json.gz"
    return json.loads(gzip.decompress(path.read_bytes())) if path.is_file() else {}


def add_spacy_tables(lexicon: Lexicon, language: str) -> None:
    """Add the pairs of form and lemma that `lexicon` lacks, with a UPOS where one is listed."""
    tags_by_lemma: defaultdict[str, set[str]] = defaultdict(set)
    for tag, lemmas in read_spacy_table(language, "index").items():
        for lemma in lemmas:
            tags_by_lemma[lemma].add(tag.upper())
    entries = [
        (form, Analysis(lemma, tag.upper()))
        for tag, exceptions in read_spacy_table(language, "exc").items()
        for form, lemmas in exceptions.items()
        for lemma in lemmas
    ]
    for form, lemma in read_spacy_table(language, "lookup").items():
        tags = tags_by_lemma[lemma]
        entries.append((form, Analysis(lemma, min(tags) if len(tags) == 1 else BLANK)))
    for form, analysis in entries:
        is_listed = any(a.lemma == analysis.lemma for a in lexicon.analyses.get(form, ()))
        if not is_listed and form.isalpha() and analysis.lemma.isalpha():
            lexicon.add(form, analysis)


def build_lexicon(
    language: str, data_directory: Path, output: Path, word_counts: Counter[str] | None = None
) -> Lexicon:
    """Write the lexicon of `language` to `output`, and return it.

    `word_counts` defaults to those of the raw text in `data_directory`.
    """
    if word_counts is None:
        word_counts = count_words(sorted((data_directory / "raw").glob(f"{language}*.txt.xz")))
    lexicon = Lexicon.read(data_directory / "lexicons" / f"{language}.tsv.xz")
    add_spacy_tables(lexicon, language)
    attested = {word for word, count in word_counts.items() if count >= MIN_COUNT}
    for form, analyses in lexicon.analyses.items():
        if form.lower() in word_counts and any(analysis.tag == "VERB" for analysis in analyses):
            attested.add(form.lower())
    lexicon = lexicon.select_attested(attested)
    write_text(output, "".join(lexicon.format_rows()))
    return lexicon


def main() -> None:
    """Run the command."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language")
    parser.add_argument("data_directory", type=Path, metavar="data")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    lexicon = build_lexicon(arguments.language, arguments.data_directory, arguments.output)
    print(f"{arguments.output}: {len(lexicon.analyses):,} forms")


if __name__ == "__main__":
    main()
