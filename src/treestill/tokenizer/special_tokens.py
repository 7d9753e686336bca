"""Tokens that patterns find in any language, since treebanks have few or none of them."""

import re

from treestill.tokenizer.atoms import ADDRESS, GRAPHEME, compile_lazily
from treestill.tokenizer.data import TokenizerData

_EMOJI = rf"(?=[[\p{{Extended_Pictographic}}\p{{Regional_Indicator}}]--[©®™]]){GRAPHEME}"
_EMOTICON = (
    r"(?:(?<![(\d:;])[:;]'?-(?:\){1,20}|\({1,20}|[DPpOo/|*])"
    r"|(?<![(\d:;])[:;](?:\){1,20}|'\()(?<!\([^()]{0,60}[:;]\))"
    r"|(?<=^|\p{Ll}|[.!?])(?::\({1,20}|[:;][DP]{1,20}|\^[_.-]?\^{1,9})"
    r"|^(?:[:;][pOo/|*]|=[()DP]|[xX]D{1,9}|</?3{1,9}|-[_.]-|[oO0]_[oO0]|>[_.]<|T_T|\\o/))"
    r"(?=[.,!?]{0,9}$|\p{Extended_Pictographic})"
)
_TAG_END = r"(?![\w\p{Cf}\p{Emoji_Modifier}])"
_HASHTAG = rf"(?:(?<![\w&#/])|\G)#(?=[\d_]{{0,20}}\p{{L}})\w++{_TAG_END}"
_MENTION = rf"(?<![\w@.+-])@\w++(?:[.@-]\w++){{0,8}}+{_TAG_END}"
_SUPERSCRIPT = "[⁰¹²³⁴-⁹]"
_FOOTNOTE = (
    rf"(?<=\p{{L}}{{3}}|[.,;:!?\])\"“”»«'’]){_SUPERSCRIPT}{{1,3}}(?=[.,;:!?)]{{0,3}}$)"
    r"|(?<=.)\[\d{1,3}\](?=(?:\[\d{1,3}\]){0,9}[.,;:!?)]{0,3}$)"
)
BULLETS = "•‣⁃∙·●○◦■□▪▫◆◇►▶▸➢➤➔→✓✔❖\ue000-\uf8ff"
"""For a character class. Word processors export their bullets as private-use characters."""

_BULLET = f"^(?=[{BULLETS}]){GRAPHEME}"
_SPECIAL = "|".join([_EMOJI, _EMOTICON, _HASHTAG, _MENTION, _FOOTNOTE, _BULLET])
_SPECIAL_OUTSIDE_ADDRESS = (
    rf"(?<![\w.+-])(?:{ADDRESS})(*SKIP)(*FAIL)|{_SPECIAL}|{GRAPHEME}(*SKIP)(*FAIL)"
)
_PLAIN_FOOTNOTE = r"(\P{L}?(?:\p{L}+-)?(\p{L}[\p{L}\p{M}\u00ad]*)[\"“”»«)]?[.!?][\"“”»«)]?)(\d\d?)"
_REACTION = f"{_EMOJI}|{_EMOTICON}"
# Fast tests that are true for every match of the patterns above.
_MAY_CONTAIN_SPECIAL = re.compile(r"[#@=<>^_\\²³¹·]|[^\x00-\u2021]|[:;\[].|-\.-|^[xX]D")
_MAY_END_IN_FOOTNOTE = re.compile(r"[.!?](?<=\D.)\W?\d\d?$")


class SpecialTokenFinder:
    """Finds emoji, emoticons, hashtags, mentions, footnote marks and bullets in a chunk."""

    def __init__(self, data: TokenizerData) -> None:
        self._word_counts = data.words
        self._abbreviations = {*data.abbreviations, *data.language.numeric_abbreviations}

    def split_chunk(self, chunk: str) -> list[tuple[str, bool]]:
        """Return the parts of `chunk`, each with whether it is a special token; [] if none is."""
        if chunk[-1:].isdigit() and _MAY_END_IN_FOOTNOTE.search(chunk):
            match = compile_lazily(_PLAIN_FOOTNOTE).fullmatch(chunk)
            if match and self._is_full_word(match[2]):
                return [(match[1], False), (match[3], True)]
        if not _MAY_CONTAIN_SPECIAL.search(chunk):
            return []
        parts, position = [], 0
        for match in compile_lazily(_SPECIAL_OUTSIDE_ADDRESS).finditer(chunk):
            if position < match.start():
                parts.append((chunk[position : match.start()], False))
            parts.append((match[0], True))
            position = match.end()
        if parts and position < len(chunk):
            parts.append((chunk[position:], False))
        return parts

    def strip_trailing_marks(self, chunk: str) -> str:
        """Return `chunk` without the special tokens that follow its other text."""
        parts = self.split_chunk(chunk)
        while parts and parts[-1][1]:
            parts.pop()
        return "".join(text for text, _ in parts) or chunk

    def _is_full_word(self, word: str) -> bool:
        """Return whether a number after `word` and a full stop is a footnote, unlike in `No.2`."""
        is_known = word.islower() and len(word) > 1 and self._word_counts.get(word, 0) > 4
        return (is_known or len(word) > 4) and word.lower() not in self._abbreviations


def is_reaction(token: str) -> bool:
    """Return whether `token` is an emoji or an emoticon."""
    return bool(compile_lazily(_REACTION).fullmatch(token))
