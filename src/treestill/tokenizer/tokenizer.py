"""The tokenizer: from text to sentences, tokens and words, without losing a character."""

from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np

from treestill.arrays import IndexArray, Int64Array
from treestill.corpus.block import SentenceBlock
from treestill.corpus.sentence import Sentence
from treestill.features.hashing import normalize_form
from treestill.tokenizer.analysis import (
    RUNNING_TEXT_KINDS,
    AnalyzedChunks,
    TextKind,
    analyze_texts,
    ends_paragraph,
)
from treestill.tokenizer.chunk_flags import ChunkAnalyzer, ChunkFlags
from treestill.tokenizer.chunks import EMPTY_GAP_ID, Interner
from treestill.tokenizer.data import TokenizerData
from treestill.tokenizer.hyphenation import HyphenJoiner
from treestill.tokenizer.multiword import WordSplitter
from treestill.tokenizer.network import InputEncoder
from treestill.tokenizer.sentences import MAX_RUNNING_TOKENS, SentenceSplitter
from treestill.tokenizer.special_tokens import SpecialTokenFinder
from treestill.tokenizer.token_arrays import TokenArrays, build_block
from treestill.tokenizer.tokens import ChunkSplitter

__all__ = ["RUNNING_TEXT_KINDS", "TextKind", "Tokenizer", "TokenizerData", "ends_paragraph"]


class Tokenizer:
    """Splits text into sentences, tokens and words. Threads can share an instance.

    Attributes:
        data: The learned parameters.
        abbreviations: The user's abbreviations, with a full stop, as given and capitalized.
        sentence_splitter: The stage that decides sentence ends; training also uses it.
    """

    def __init__(self, data: TokenizerData, abbreviations: Iterable[str] = ()) -> None:
        """Create a tokenizer that keeps each of `abbreviations` as one token in its sentence."""
        self.data = data
        self.abbreviations = _expand_abbreviations(abbreviations)
        self._word_splitter = WordSplitter(data.word_rules, data.words)
        self._hyphen_joiner = HyphenJoiner(data)
        special_tokens = SpecialTokenFinder(data)
        encoder = InputEncoder(data.network) if data.network else None
        self._analyzer = ChunkAnalyzer(
            data, self.abbreviations, self._word_splitter, special_tokens, encoder
        )
        self._chunk_splitter = ChunkSplitter(data, self.abbreviations, special_tokens)
        self.sentence_splitter = SentenceSplitter(
            data, self._chunk_splitter, special_tokens, encoder
        )

    def __reduce__(self) -> tuple[type[Tokenizer], tuple[TokenizerData, frozenset[str]]]:
        return Tokenizer, (self.data, self.abbreviations)

    def tokenize_text(
        self, text: str, kind: TextKind = "text", offset: int = 0, new_paragraph: bool = True
    ) -> list[Sentence]:
        """Return the result of `tokenize_block` as editable sentences."""
        return self.tokenize_block(text, kind, offset, new_paragraph).to_sentences()

    def tokenize_block(
        self, text: str, kind: TextKind = "text", offset: int = 0, new_paragraph: bool = True
    ) -> SentenceBlock:
        """Return the sentences of `text`, with spacing in MISC and with offsets.

        Each has the comment `# text`, after `# newpar` if it starts a paragraph.

        Args:
            text: A document, or a part of one that starts with a sentence.
            kind: How the text is laid out.
            offset: The offset of `text` in its document.
            new_paragraph: Whether `text` starts a paragraph.
        """
        block, _ = self.tokenize_texts([text], kind)
        if len(block) and not new_paragraph:
            del block.comments[0][0]
        for offsets in (block.text_starts, block.token_starts, block.token_ends):
            if offset and offsets is not None:
                offsets += offset
        return block

    def tokenize_texts(
        self, texts: Sequence[str], kind: TextKind = "text"
    ) -> tuple[SentenceBlock, IndexArray]:
        """Tokenize each of `texts` as if it were alone, at the cost of one call.

        Returns:
            All sentences, and `len(texts) + 1` boundaries: text `i` has the sentences
            `boundaries[i]:boundaries[i + 1]`. Offsets start at 0 in each text.
        """
        analyzed = self.analyze_texts(texts, kind)
        chunked = analyzed.chunked
        is_paragraph_gap = np.array([ends_paragraph(gap, kind) for gap in chunked.gaps])
        is_running_text = kind in RUNNING_TEXT_KINDS
        tokens = self._split_chunks(analyzed, is_running_text)
        if is_running_text and len(tokens.form_ids) > MAX_RUNNING_TOKENS:
            self._cut_long_sentences(tokens)
        expansions = {} if kind == "tokens" else self._apply_word_rules(tokens, analyzed.type_flags)
        return build_block(chunked, tokens, expansions, is_paragraph_gap)

    def analyze_texts(self, texts: Sequence[str], kind: TextKind) -> AnalyzedChunks:
        """Return the chunks of `texts` with their flags and layout: the first stage."""
        return analyze_texts(texts, kind, self._analyzer, self._hyphen_joiner)

    def _split_chunks(self, analyzed: AnalyzedChunks, is_running_text: bool) -> TokenArrays:
        chunks, flags = analyzed.chunked.chunks, analyzed.flags
        ends = self.sentence_splitter.find_ends(analyzed, is_running_text)
        indices = (flags & ChunkFlags.MAY_SPLIT).nonzero()[0]
        plain_flags = flags[indices] & (ChunkFlags.PLAIN_COMMA | ChunkFlags.PLAIN_STOP)
        caches = self._chunk_splitter.inner_tokens, self._chunk_splitter.final_tokens
        splits = [
            (chunk[:-1], chunk[-1]) if is_plain and chunk[0].isalpha() else caches[is_final][chunk]
            for chunk, is_plain, is_final in zip(
                map(chunks.__getitem__, indices.tolist()),
                plain_flags.tolist(),
                ends.is_final[indices].tolist(),
                strict=True,
            )
        ]
        return TokenArrays.from_chunks(
            analyzed.chunked, analyzed.types, analyzed.type_ids, ends.is_end, indices, splits
        )

    def _cut_long_sentences(self, tokens: TokenArrays) -> None:
        ends = tokens.is_sentence_end.nonzero()[0] + 1
        starts = np.concatenate([[0], ends[:-1]])
        is_long = ends - starts > MAX_RUNNING_TOKENS
        if not is_long.any():
            return
        forms = list(tokens.forms)
        for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True):
            sentence = [forms[form_id] for form_id in tokens.form_ids[start:end].tolist()]
            for cut in self.sentence_splitter.cut_long_sentence(sentence):
                tokens.is_sentence_end[start + cut - 1] = True

    def _apply_word_rules(
        self, tokens: TokenArrays, type_flags: Int64Array
    ) -> dict[int, list[str]]:
        """Join the parts of forms with spaces, and return the words of multiword tokens."""
        rules = self.data.word_rules
        if rules.spaced:
            type_flags = self._extend_flags(type_flags, tokens.forms)
            may_join = (type_flags & ChunkFlags.MAY_JOIN != 0)[tokens.form_ids]
            is_linked = may_join[:-1] & may_join[1:] & (tokens.gap_ids[:-1] != EMPTY_GAP_ID)
            links = (is_linked & ~tokens.is_sentence_end[:-1]).nonzero()[0]
            if len(links):
                self._word_splitter.join_spaced_forms(tokens, links.tolist())
        if not rules.expansions:
            return {}
        type_flags = self._extend_flags(type_flags, tokens.forms)
        indices = ((type_flags & ChunkFlags.MAY_EXPAND).astype(bool)[tokens.form_ids]).nonzero()[0]
        return self._word_splitter.expand_tokens(tokens, indices) if len(indices) else {}

    def _extend_flags(self, flags: Int64Array, forms: Interner) -> Int64Array:
        new_forms = list(islice(forms, len(flags), None))
        return np.concatenate([flags, self._analyzer.get_flags(new_forms)]) if new_forms else flags


def _expand_abbreviations(abbreviations: Iterable[str]) -> frozenset[str]:
    variants = set()
    for entry in abbreviations:
        if text := normalize_form(entry).strip("\ufeff").strip():
            text = text.removesuffix(".") + "."
            variants |= {text, text[0].upper() + text[1:]}
    return frozenset(variants)
