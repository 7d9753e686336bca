"""Annotators: the components of a model that fill in columns."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import Sentence
from treestill.decoding.batching import PaddedBatch, batch_by_length
from treestill.decoding.decoder import Decoder
from treestill.decoding.predictions import DecodeOptions, Predictions, set_annotations
from treestill.decoding.scores import BatchScores

LABELS_FILE = "labels.json"
"""The labels and settings of a perceptron annotator."""


class Annotator(ABC):
    """Reads some columns of sentences and writes others."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """The name under which a model's manifest lists the annotator."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The columns that the annotator writes."""

    @property
    def is_multithreaded(self) -> bool:
        """Whether one instance uses several cores or a GPU. If not, each worker runs a copy."""
        return False

    def configure_runtime(self, thread_count: int, device: str = "cpu") -> None:  # noqa: B027
        """Set the number of threads and the device of a multithreaded annotator."""

    @abstractmethod
    def annotate(
        self, sentences: Sequence[Sentence], keep: Collection[str] = (), confidence: bool = False
    ) -> None:
        """Annotate `sentences` in place, preserving the annotated cells of the columns `keep`."""

    def annotate_block(self, block: SentenceBlock, options: DecodeOptions) -> None:
        """Annotate `block` in place. By default, this goes through `annotate`."""
        sentences = block.to_sentences()
        self.annotate(sentences, options.keep, options.confidence)
        annotated = SentenceBlock.from_sentences(sentences)
        for name in self.columns:
            setattr(block, name, getattr(annotated, name))

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Write the annotator's files to the existing `directory`."""


class NetworkAnnotator(Annotator):
    """An annotator that decodes the scores of a network.

    Attributes:
        batch_words: The maximum padded size of a batch.
        max_padding: The maximum number of padding positions in a batch.
        decoder: The decoder of the network's labels.
    """

    batch_words = 2048
    max_padding = math.inf
    decoder: Decoder

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the network has labels for."""
        return self.decoder.labels.columns

    @abstractmethod
    def score_batches(
        self, block: SentenceBlock, batches: Sequence[PaddedBatch]
    ) -> Iterator[BatchScores]:
        """Yield the scores of each of `batches` of `block`."""

    def get_input_lengths(self, block: SentenceBlock) -> list[int]:
        """Return the number of encoder positions of each sentence, by which it is batched."""
        lengths: list[int] = block.lengths.tolist()
        return lengths

    def predict(self, block: SentenceBlock, options: DecodeOptions) -> Predictions:
        """Return the predictions for `block`, without modifying it."""
        inputs = block
        forms = self.decoder.punctuation_substitutes.substitute(block.form)
        if forms is not block.form:
            inputs = copy.copy(block)
            inputs.form = forms
        lengths = self.get_input_lengths(inputs)
        batches = [
            PaddedBatch(block, indices)
            for indices in batch_by_length(lengths, self.batch_words, self.max_padding)
        ]
        scores = self.score_batches(inputs, batches)
        return self.decoder.predict(block, zip(batches, scores, strict=True), options)

    def annotate_block(self, block: SentenceBlock, options: DecodeOptions) -> None:
        """Annotate `block` in place."""
        if block:
            set_annotations(block, self.predict(block, options))

    def annotate(
        self, sentences: Sequence[Sentence], keep: Collection[str] = (), confidence: bool = False
    ) -> None:
        """Annotate `sentences` in place, preserving the annotated cells of the columns `keep`."""
        block = SentenceBlock.from_sentences(sentences)
        self.annotate_block(block, DecodeOptions(keep, confidence))
        block.copy_columns_to(sentences, self.columns)
        if confidence and block.confidences is not None:
            block.copy_columns_to(sentences, ["confidences"])
