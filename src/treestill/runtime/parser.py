"""The parser that users call: a model with its tokenizer."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import pairwise, tee
from numbers import Integral
from pathlib import Path
from typing import Literal, Unpack, cast, overload

from treestill.arrays import IndexArray
from treestill.corpus.block import STRING_COLUMNS, SentenceBlock
from treestill.corpus.document import Document
from treestill.corpus.sentence import NO_HEAD, Sentence
from treestill.decoding.annotator import NetworkAnnotator
from treestill.decoding.predictions import DecodeOptions, find_annotated_cells
from treestill.encoding.particles import ParticleJoiner
from treestill.errors import TreestillError
from treestill.io.streams import StrPath
from treestill.runtime import postprocessing
from treestill.runtime.model import Model
from treestill.runtime.options import InputKind, ParseOptionArguments, ParseOptions
from treestill.runtime.reading import Text, read_text_blocks, read_texts
from treestill.tokenizer.blocks import BLOCK_CHARACTERS, TextBlock
from treestill.tokenizer.tokenizer import Tokenizer
from treestill.workers import map_ordered, resolve_worker_count

__all__ = ["InputKind", "ParseOptionArguments", "ParseOptions", "Parser", "Text", "load"]

_DEFAULT_OPTIONS = ParseOptions()
_CHARACTERS_PER_WORD = 6
"""The size that a word in a list counts as, when batches are limited by characters."""


def load(model: StrPath, abbreviations: Iterable[str] = (), device: str = "cpu") -> Parser:
    """Load a parser.

    Args:
        model: The name of an installed model, such as `de`, or the path of a model directory.
        abbreviations: Abbreviations that stay one token and do not end a sentence.
        device: `cpu` runs the network on ONNX Runtime. `cuda` or `cuda:N` runs it in torch, which
            needs the extra `train`. `auto` is `cuda` if torch has a GPU, and otherwise `cpu`.

    Raises:
        TreestillError: If the model is not found or is corrupt, or the device is unavailable.
    """
    if device == "auto" and not _has_gpu():
        device = "cpu"
    return Parser(Model.load(model, "onnx" if device == "cpu" else "torch"), abbreviations, device)


def _has_gpu() -> bool:
    """Return whether torch can use CUDA. Without NVIDIA's driver, torch is not even imported."""
    import ctypes
    import os

    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
        import torch
    except OSError, ModuleNotFoundError:
        return False
    return torch.cuda.is_available()


class Parser:
    """Tokenizes, tags, lemmatizes and parses text. Create one with `treestill.load`.

    Call it on one text, or use `pipe` for many. A sentence gets the same analysis in any batch.
    A parser can be shared between threads, and pickled if its model was loaded from a directory.

    Example:
        >>> nlp = treestill.load("de")
        >>> [(word.form, word.deprel) for word in nlp("Sie liest.").words]
        [('Sie', 'nsubj'), ('liest', 'root'), ('.', 'punct')]

    Attributes:
        model: The model, whose `columns` are those that the parser fills in.
        tokenizer: The model's tokenizer, with the user's abbreviations.
        device: The device that the network runs on.
    """

    def __init__(self, model: Model, abbreviations: Iterable[str] = (), device: str = "cpu"):
        """Wrap a loaded `model`. See `load` for the other arguments."""
        if isinstance(abbreviations, str):
            abbreviations = abbreviations.split()
        self.model, self.device = model, device
        self.tokenizer = Tokenizer(model.tokenizer, abbreviations)
        if device != "cpu":
            self.configure_runtime(1)

    def __repr__(self) -> str:
        return f"Parser({str(self.model.directory)!r}, columns={self.model.columns})"

    def __reduce__(self) -> tuple[Callable[..., Parser], tuple[Path | None, frozenset[str], str]]:
        return load, (self.model.directory, self.tokenizer.abbreviations, self.device)

    def __call__(self, text: Text, **options: Unpack[ParseOptionArguments]) -> Document:
        """Parse one text.

        Args:
            text: A string, a list of the words of one sentence, or a list of such lists.
            **options: Any of the following.

        Keyword Args:
            input: How a string is read. `text` (the default) is running text; `paragraphs` has a
                paragraph on each line; `lines` a sentence on each line; `tokens` likewise, with
                spaces between its tokens; `markdown` is Markdown, of which the prose is parsed;
                and `conllu` is CoNLL-U.
            keep: With CoNLL-U input, the columns whose annotated cells are preserved: `all`, or
                any of `lemma`, `upos`, `xpos`, `feats`, `head` and `deprel`.
            confidence: Set `Word.confidence` and `Sentence.confidence`, and write them to MISC
                and a comment.
            offsets: Write `TokenRange` to MISC. `Word.start` and `Word.end` are always set.
            plain_lemmas: Remove the `_` that some treebanks put between the parts of a compound.
            join_particles: Join a separated particle to the lemma of its verb.
            soft_targets: Write the next-best heads and relations to MISC, for distillation.

        Raises:
            TreestillError: If an option or the input is invalid.
            TypeError: If `text` has none of the types above.
        """
        parse_options = ParseOptions(**options) if options else _DEFAULT_OPTIONS
        return _build_documents(*self.parse_block([text], parse_options), [text])[0]

    @overload
    def pipe(
        self,
        texts: Iterable[Text],
        batch_size: int = ...,
        workers: int | None = ...,
        *,
        as_tuples: Literal[False] = ...,
        **options: Unpack[ParseOptionArguments],
    ) -> Iterator[Document]: ...

    @overload
    def pipe[Context](
        self,
        texts: Iterable[tuple[Text, Context]],
        batch_size: int = ...,
        workers: int | None = ...,
        *,
        as_tuples: Literal[True],
        **options: Unpack[ParseOptionArguments],
    ) -> Iterator[tuple[Document, Context]]: ...

    def pipe(
        self,
        texts: Iterable[Text] | Iterable[tuple[Text, object]],
        batch_size: int = 1000,
        workers: int | None = 1,
        *,
        as_tuples: bool = False,
        **options: Unpack[ParseOptionArguments],
    ) -> Iterator[Document] | Iterator[tuple[Document, object]]:
        """Parse many texts lazily, and yield their documents in order.

        This is much faster than calling the parser on each text.

        Args:
            texts: The texts, each as for `__call__`.
            batch_size: The maximum number of texts that are parsed together.
            workers: The number of processes, or None for one per core. With more than one, a
                script needs an `if __name__ == "__main__":` guard.
            as_tuples: Take `(text, context)` pairs and yield `(document, context)` pairs. A string
                or integer context becomes `Document.id`. Of a mapping, the key `id` does, and the
                other keys become `Document.metadata`.
            **options: As for `__call__`.

        Raises:
            TreestillError: If an option or a text is invalid.
            TypeError: If `texts` is a string, a mapping or a table, or an item has the wrong type.
        """
        _check_text_collection(texts)
        if batch_size < 1:
            raise TreestillError(f"`batch_size` is {batch_size}; expected at least 1", "batch_size")
        parse_options = ParseOptions(**options)
        self.configure_runtime(workers)
        parse = partial(
            self._parse_lazily, batch_size, self.get_process_count(workers), parse_options
        )
        if not as_tuples:
            return parse(cast("Iterable[Text]", texts))
        first, second = tee(map(_check_pair, texts))
        documents = parse(text for text, _ in first)
        return map(_attach_context, documents, (context for _, context in second), strict=True)

    def _parse_lazily(
        self, batch_size: int, process_count: int, options: ParseOptions, texts: Iterable[Text]
    ) -> Iterator[Document]:
        pending: deque[list[Text]] = deque()

        def submit_batches() -> Iterator[list[Text]]:
            for batch in _batch_texts(texts, batch_size):
                pending.append(batch)
                yield batch

        parse = partial(self.parse_block, options=options)
        with closing(map_ordered(parse, submit_batches(), process_count)) as results:
            for block, boundaries in results:
                yield from _build_documents(block, boundaries, pending.popleft())

    def configure_runtime(self, workers: int | None) -> None:
        """Move torch networks to the parser's device, and let them use `workers` threads."""
        for annotator in self.model.annotators:
            if annotator.is_multithreaded:
                annotator.configure_runtime(resolve_worker_count(workers), self.device)

    def get_process_count(self, workers: int | None) -> int:
        """Return the number of processes that makes the best use of `workers` cores."""
        core_count = resolve_worker_count(workers)
        is_multithreaded = any(annotator.is_multithreaded for annotator in self.model.annotators)
        return 1 if is_multithreaded else core_count

    def read(self, text: Text, kind: InputKind = "text") -> list[Sentence]:
        """Return the sentences of `text`, without annotating them."""
        return read_texts(self.tokenizer, [text], kind)[0].to_sentences()

    def read_blocks(
        self, text_blocks: Sequence[TextBlock], kind: InputKind
    ) -> tuple[SentenceBlock, IndexArray]:
        """Read parts of files, without annotating or numbering their sentences.

        Returns:
            One block, and the boundaries between the parts: part `i` has the sentences
            `boundaries[i]:boundaries[i + 1]`.
        """
        return read_text_blocks(self.tokenizer, text_blocks, kind)

    def parse_block(
        self, texts: Sequence[Text], options: ParseOptions
    ) -> tuple[SentenceBlock, IndexArray]:
        """Parse `texts` into one block, and also return the sentence boundaries between them."""
        block, boundaries = read_texts(self.tokenizer, texts, options.input)
        self.annotate_block(block, options)
        return block, boundaries

    @cached_property
    def _particle_joiner(self) -> ParticleJoiner:
        for annotator in reversed(self.model.annotators):
            if isinstance(annotator, NetworkAnnotator) and "lemma" in annotator.columns:
                labels = annotator.decoder.labels
                return ParticleJoiner(labels.particles, labels.lexicon.get("VERB", {}))
        return ParticleJoiner({}, {})

    def annotate_block(self, block: SentenceBlock, options: ParseOptions) -> None:
        """Fill in the columns of `block`, and add what `options` ask for."""
        if not block:
            return
        if options.keep:
            postprocessing.check_kept_cells(block, options.keep)
        may_have_trees = options.input == "conllu" or block.head.max() != NO_HEAD
        if may_have_trees and "head" in self.model.columns:
            postprocessing.remove_stale_annotation(block, options.keep)
        input_lemmas = block.lemma
        is_kept_lemma = find_annotated_cells(block, "lemma") if "lemma" in options.keep else None

        decode_options = DecodeOptions(options.keep, options.confidence, options.soft_targets)
        for annotator in self.model.annotators:
            annotator.annotate_block(block, decode_options)

        if options.join_particles:
            block.lemma = self._particle_joiner.join(block)
        if options.plain_lemmas:
            block.lemma = postprocessing.build_plain_lemmas(block)
        if is_kept_lemma is not None:
            kept_lemmas = input_lemmas.take(is_kept_lemma.nonzero()[0])
            block.lemma = block.lemma.replace(is_kept_lemma, kept_lemmas)
        if options.offsets:
            postprocessing.mark_offsets(block)
        if options.confidence:
            postprocessing.mark_confidences(block)

    def annotate(self, sentences: Sequence[Sentence], options: ParseOptions) -> None:
        """Do what `annotate_block` does, in place on `sentences`."""
        block = SentenceBlock.from_sentences(sentences)
        self.annotate_block(block, options)
        names = (*STRING_COLUMNS, "head", "comments", "multiwords", "empty_nodes", "confidences")
        for sentence, annotated in zip(sentences, block.to_sentences(), strict=True):
            for name in names:
                setattr(sentence, name, getattr(annotated, name))


def _check_text_collection(texts: object) -> None:
    """Reject iterables whose items are not what the caller means to parse."""
    if isinstance(texts, str | bytes):
        raise TypeError("`texts` is one string; expected several texts. For one, call the parser")
    if isinstance(texts, Mapping):
        raise TypeError("`texts` is a mapping, which yields its keys; pass its values")
    if hasattr(texts, "columns"):
        raise TypeError(
            f'`texts` is a table ({type(texts).__name__}); pass one column, as in frame["text"]'
        )


def _batch_texts(texts: Iterable[Text], batch_size: int) -> Iterator[list[Text]]:
    batch: list[Text] = []
    character_count = 0
    for text in texts:
        batch.append(text)
        if isinstance(text, str):
            character_count += len(text)
        elif isinstance(text, list):
            word_count = sum(len(item) if isinstance(item, list) else 1 for item in text)
            character_count += word_count * _CHARACTERS_PER_WORD
        if len(batch) >= batch_size or character_count >= BLOCK_CHARACTERS:
            yield batch
            batch, character_count = [], 0
    if batch:
        yield batch


def _build_documents(
    block: SentenceBlock, boundaries: IndexArray, texts: Sequence[Text]
) -> list[Document]:
    sentences = block.to_sentences()
    return [
        Document(sentences[start:end], None, text if isinstance(text, str) else None)
        for (start, end), text in zip(pairwise(boundaries.tolist()), texts, strict=True)
    ]


def _check_pair(item: object) -> tuple[Text, object]:
    match item:
        case (text, context):
            return cast("Text", text), context  # `read_texts` checks the type
    raise TypeError(f"with `as_tuples=True`, expected a (text, context) pair, found {item!r:.60}")


def _attach_context(document: Document, context: object) -> tuple[Document, object]:
    document_id = context
    if isinstance(context, Mapping):
        document.metadata = dict(context)
        document_id = document.metadata.pop("id", None)
    elif not isinstance(context, str | Integral):
        document_id = None
    document.id = None if document_id is None else str(document_id)
    return document, context
