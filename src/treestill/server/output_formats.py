"""UDPipe's output formats."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from xml.sax.saxutils import quoteattr

from treestill.corpus.block import SentenceBlock
from treestill.corpus.conllu import format_block
from treestill.corpus.sentence import Sentence
from treestill.errors import TreestillError
from treestill.reporting.trees import replace_unprintable
from treestill.server.input_formats import parse_option_names
from treestill.server.spacing import restore_token_text

_SentenceWriter = Callable[[Sentence, int, frozenset[str]], str]
"""Formats a sentence, given its number in the request and the format's options."""


@dataclass(frozen=True)
class OutputFormat:
    """Writes the `result` of a response."""

    name: str
    options: frozenset[str]

    @property
    def prefix(self) -> str:
        """The text before the first sentence."""
        return "<corpus>" if self.name == "matxin" else ""

    @property
    def suffix(self) -> str:
        """The text after the last sentence."""
        return "\n</corpus>\n" if self.name == "matxin" else ""

    def format_sentences(self, block: SentenceBlock, sentence_ids: Sequence[int]) -> list[str]:
        """Return the text of each sentence, given its number in its request."""
        if self.name == "conllu":
            return _format_conllu(block, self.options)
        write = _SENTENCE_WRITERS[self.name]
        numbered = zip(block.to_sentences(), sentence_ids, strict=True)
        return [write(sentence, sentence_id, self.options) for sentence, sentence_id in numbered]


def select_output_format(description: str) -> OutputFormat:
    """Return the format for the parameter `output`, which is `NAME` or `NAME=OPTIONS`."""
    name, _, options = description.partition("=")
    if name not in (names := ["conllu", *_SENTENCE_WRITERS]):
        raise TreestillError(f"`output` is {name!r:.50}; expected one of {', '.join(names)}")
    return OutputFormat(name, parse_option_names(options))


def _format_conllu(block: SentenceBlock, options: frozenset[str]) -> list[str]:
    if "v1" in options:
        block.empty_nodes = {}
        block.form = block.form.map_strings(lambda form: form.replace(" ", "_"))
        block.lemma = block.lemma.map_strings(lambda lemma: lemma.replace(" ", "_"))
    return [text + "\n\n" for text in format_block(block).split("\n\n")[:-1]]


def _format_paragraph_break(sentence: Sentence, sentence_id: int, enabled: bool) -> str:
    return "\n" if enabled and sentence_id > 1 and sentence.starts_paragraph else ""


def _format_horizontal(sentence: Sentence, sentence_id: int, options: frozenset[str]) -> str:
    line = " ".join(form.replace(" ", "\u00a0") for form in sentence.form)
    return _format_paragraph_break(sentence, sentence_id, "paragraphs" in options) + line + "\n"


def _format_vertical(sentence: Sentence, sentence_id: int, options: frozenset[str]) -> str:
    lines = "\n".join(sentence.form)
    return _format_paragraph_break(sentence, sentence_id, "paragraphs" in options) + lines + "\n\n"


def _format_plaintext(sentence: Sentence, sentence_id: int, options: frozenset[str]) -> str:
    if "normalized_spaces" in options:
        return _format_paragraph_break(sentence, sentence_id, True) + sentence.join_tokens() + "\n"
    return "".join(restore_token_text(row.form, row.misc) for row in sentence.get_token_rows())


def _format_matxin(sentence: Sentence, sentence_id: int, options: frozenset[str]) -> str:
    nodes = "".join(_iter_matxin_tags(sentence))
    return f'\n<SENTENCE ord="{sentence_id}" alloc="0">\n{nodes}</SENTENCE>'


def _iter_matxin_tags(sentence: Sentence) -> Iterator[str]:
    """Yield the opening and closing tags of the tree, without recursion: it can be very deep."""
    children = defaultdict(list)
    for word_id, head in enumerate(sentence.head, 1):
        children[max(head, 0)].append(word_id)
    columns = {
        "form": sentence.form,
        "lem": sentence.lemma,
        "mi": sentence.feats,
        "si": sentence.deprel,
    }
    stack: list[int | None] = [*reversed(children[0])]  # None closes a node
    while stack:
        if (node_id := stack.pop()) is None:
            yield "</NODE>\n"
            continue
        attributes = "".join(
            f" {name}={quoteattr(replace_unprintable(column[node_id - 1]))}"
            for name, column in columns.items()
        )
        if children[node_id]:
            yield f'<NODE ord="{node_id}" alloc="0"{attributes}>\n'
            stack += [None, *reversed(children[node_id])]
        else:
            yield f'<NODE ord="{node_id}" alloc="0"{attributes}/>\n'


_SENTENCE_WRITERS: dict[str, _SentenceWriter] = {
    "horizontal": _format_horizontal,
    "vertical": _format_vertical,
    "plaintext": _format_plaintext,
    "matxin": _format_matxin,
}
