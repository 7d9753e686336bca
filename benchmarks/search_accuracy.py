"""Print the precision and recall of the requests in docs/search.md, as Markdown tables.

Each model parses the raw text of a test set. A match is correct if the gold trees have a match
with the same words. DATA is the directory that holds de_gsd, en_ewt, nl_alpino and sv_talbanken.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import treestill
from treestill.model_format.registry import list_models

TREEBANKS = {"de": "de_gsd", "en": "en_ewt", "nl": "nl_alpino", "sv": "sv_talbanken"}
REQUESTS = {
    "Verb and object": "pattern { V [upos=VERB]; O [upos=NOUN]; V -[obj]-> O }",
    "Passive subject": "pattern { V -[nsubj:pass]-> S }",
    "Object before subject": "pattern { V -[nsubj]-> S; V -[obj]-> O; O << S }",
    "PP attached to a verb": "pattern { H [upos=VERB]; H -[1=obl]-> N; N -[case]-> P }",
    "PP attached to a noun": "pattern { H [upos=NOUN]; H -[1=nmod]-> N; N -[case]-> P }",
}
NOUN_OBJECT_FIRST = "pattern { V -[nsubj]-> S; V -[obj]-> O; O [upos=NOUN]; O << S }"

type WordKey = tuple[int, int, int]
"""The span of a word's token in the text without white space, and its index in the token."""


class MatchCounts(NamedTuple):
    """The numbers of matches of one request."""

    gold: int
    predicted: int
    correct: int

    def format_cells(self) -> tuple[int, str, str]:
        """Return the gold count, the precision and the recall, the last two in percent."""
        precision, recall = (
            f"{100 * self.correct / total:.1f}" if total else "n/a"
            for total in (self.predicted, self.gold)
        )
        return self.gold, precision, recall


def find_matches(request: str, sentences: Sequence[treestill.Sentence]) -> set[tuple[WordKey, ...]]:
    """Return the matches in a form that does not depend on sentence or token boundaries."""
    word_keys: dict[tuple[str, int], WordKey] = {}
    start = 0
    for index, sentence in enumerate(sentences):
        sentence.comments = [f"# sent_id = {index}"]
        for first, last, form, _ in sentence.get_token_rows():
            end = start + len("".join(form.split()))
            for word_id in range(first, last + 1):
                word_keys[str(index), word_id] = start, end, word_id - first
            start = end
    return {
        tuple(word_keys[match.sentence_id, word_id] for word_id in match.ids.values())
        for match in treestill.search(request, sentences, workers=1)
    }


def count_matches(nlp: treestill.Parser, path: Path, requests: Sequence[str]) -> list[MatchCounts]:
    """Parse the text of the treebank file `path`, and compare the matches of each request."""
    gold = list(treestill.read_conllu(path))
    text = "".join(("\n\n" if s.starts_paragraph else " ") + s.join_tokens() for s in gold)
    predicted = list(nlp(text.lstrip()))
    counts = []
    for request in requests:
        expected, actual = find_matches(request, gold), find_matches(request, predicted)
        counts.append(MatchCounts(len(expected), len(actual), len(expected & actual)))
    return counts


def load_models(languages: Sequence[str]) -> Iterator[tuple[str, treestill.Parser]]:
    """Yield the installed models of both sizes for `languages`, with their names."""
    for language in languages:
        for name in (language, f"{language}-large"):
            if name in list_models():
                yield name, treestill.load(name)


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Return a Markdown table with two text columns and three of numbers."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---|---|--:|--:|--:|", *lines[1:]])


def main() -> None:
    """Print one table for the tutorial's requests and one for fronted noun objects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--languages", nargs="+", choices=TREEBANKS, default=list(TREEBANKS))
    arguments = parser.parse_args()
    rows: dict[str, list[tuple[object, ...]]] = {title: [] for title in REQUESTS}
    noun_object_rows = []
    for name, nlp in load_models(arguments.languages):
        language = name.removesuffix("-large")
        directory = arguments.data / TREEBANKS[language]
        *counts, test_counts = count_matches(
            nlp, directory / "test.conllu", [*REQUESTS.values(), NOUN_OBJECT_FIRST]
        )
        for title, request_counts in zip(REQUESTS, counts, strict=True):
            rows[title].append((title, f"`{name}`", *request_counts.format_cells()))
        if language in ("de", "sv"):
            [dev_counts] = count_matches(nlp, directory / "dev.conllu", [NOUN_OBJECT_FIRST])
            noun_object_rows.append((f"`{name}`", "dev", *dev_counts.format_cells()))
            noun_object_rows.append((f"`{name}`", "test", *test_counts.format_cells()))
    scores = ("Gold matches", "Precision", "Recall")
    print(
        format_table(("Request", "Model", *scores), [r for group in rows.values() for r in group])
    )
    print("\nObject before subject, with `O [upos=NOUN]` added:\n")
    print(format_table(("Model", "Set", *scores), noun_object_rows))


if __name__ == "__main__":
    main()
