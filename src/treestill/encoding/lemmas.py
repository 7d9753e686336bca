"""Edit rules that turn a form into its lemma, and the normalization of lemmas."""

import unicodedata
from collections.abc import Container
from functools import lru_cache, partial
from typing import NamedTuple

COMPOUND_SEPARATOR = "_"
"""The character that some treebanks put between the parts of a compound's lemma."""

_ALTERNATIVE_SEPARATOR = "|"
_LIGATURES = {
    code: unicodedata.normalize("NFKC", chr(code))
    for code in (0x132, 0x133, *range(0xFB00, 0xFB07), *range(0xFB13, 0xFB18))
}
_MAX_EDITED_LENGTH = 80
_MIN_PART_LENGTH = 3


class EditRule(NamedTuple):
    """Replaces a prefix, an infix and a suffix of a form, each `old` by `new`."""

    casing: str
    """The case of the lemma: `lower`, `capital`, or `keep` for that of the form."""
    old_prefix: str = ""
    new_prefix: str = ""
    old_inner: str = ""
    new_inner: str = ""
    old_suffix: str = ""
    new_suffix: str = ""


IDENTITY_RULE = EditRule("keep")

normalize_nfc = partial(unicodedata.normalize, "NFC")


def expand_ligatures(text: str) -> str:
    """Replace typographic ligatures, such as U+FB01, by their letters."""
    return text if unicodedata.is_normalized("NFKC", text) else text.translate(_LIGATURES)


def expand_letters(text: str) -> str:
    """Replace the letters that case folding expands, such as `ß` by `ss`, and keep the case."""
    if text.isascii() or len(text.casefold()) == len(text):
        return text
    return "".join(c.casefold() if c.islower() and len(c.casefold()) > 1 else c for c in text)


def fold_lemma(lemma: str) -> str:
    """Return the key that a lemma shares with its variants in case, ligatures and separators."""
    return lemma.casefold().replace(COMPOUND_SEPARATOR, "")


def clean_lemma(form: str, lemma: str) -> str:
    """Return `lemma` in NFC and without ligatures. Of `Stunde|Stunden`, keep the first."""
    lemma = expand_ligatures(normalize_nfc(lemma))
    if _ALTERNATIVE_SEPARATOR not in lemma or _ALTERNATIVE_SEPARATOR in form:
        return lemma
    return lemma.partition(_ALTERNATIVE_SEPARATOR)[0] or lemma


@lru_cache(maxsize=1 << 17)
def derive_edit_rule(form: str, lemma: str) -> EditRule:
    """Return the rule that turns `form` into `lemma`, around their two longest shared parts."""
    form, lemma = normalize_nfc(form), normalize_nfc(lemma)
    if max(len(form), len(lemma)) > _MAX_EDITED_LENGTH:
        return IDENTITY_RULE
    casing = "lower" if lemma == lemma.lower() else "keep"
    if casing == "keep" and len(lemma) > 1 and lemma == lemma.capitalize():
        casing = "capital"
    if casing != "keep":
        form, lemma = form.lower(), lemma.lower()
    if form.startswith(lemma) or lemma.startswith(form):
        return EditRule(casing, old_suffix=form[len(lemma) :], new_suffix=lemma[len(form) :])

    from difflib import SequenceMatcher  # only training needs it

    blocks = SequenceMatcher(None, form, lemma, autojunk=False).get_matching_blocks()[:-1]
    if not blocks:
        return EditRule(casing, old_suffix=form, new_suffix=lemma)
    shared = sorted(sorted(blocks, key=lambda block: -block.size)[:2])
    left, right = shared[0], shared[-1]
    old, new = form[left.a + left.size : right.a], lemma[left.b + left.size : right.b]
    if not old and new.isalpha():  # an insertion is located by the preceding letter
        old = form[right.a - 1]
        new = old + new
    return EditRule(
        casing,
        old_prefix=form[: left.a],
        new_prefix=lemma[: left.b],
        old_inner=old,
        new_inner=new,
        old_suffix=form[right.a + right.size :],
        new_suffix=lemma[right.b + right.size :],
    )


def apply_edit_rule(rule: EditRule, form: str, known: Container[str] = ()) -> str | None:
    """Return the lemma, or None if `rule` does not apply to `form`.

    An infix that occurs several times is replaced where that gives one of the lower-cased `known`
    words.
    """
    casing, old_prefix, new_prefix, old_inner, new_inner, old_suffix, new_suffix = rule
    if casing != "keep":
        form = form.lower()
    stem = form.removesuffix(old_suffix).removeprefix(old_prefix)
    if len(form) - len(stem) != len(old_suffix) + len(old_prefix):
        return None
    if old_inner or new_inner:
        index = _find_infix(rule, stem, known)
        if index is None:
            return None
        stem = stem[:index] + new_inner + stem[index + len(old_inner) :]
    lemma = new_prefix + stem + new_suffix
    if not lemma or lemma != lemma.strip():
        return None
    return normalize_nfc(lemma.capitalize() if casing == "capital" else lemma)


def _find_infix(rule: EditRule, stem: str, known: Container[str]) -> int | None:
    """Return the index in `stem` at which to replace the rule's infix, or None."""
    old, new = rule.old_inner, rule.new_inner
    if len(stem) > _MAX_EDITED_LENGTH or old not in stem:
        return None
    suffixes = {
        index: stem[index + len(old) :] + rule.new_suffix
        for index in range(len(stem) - len(old))
        if stem.startswith(old, index)
    }
    for index, suffix in suffixes.items():
        if (rule.new_prefix + stem[:index] + new + suffix).lower() in known:
            return index
    if new.isalpha() or not new:
        return max(suffixes, default=None)
    # A compound separator goes only before a known word, and preferably after one.
    indices = [
        index
        for index, suffix in suffixes.items()
        if index > 1 and len(suffix) >= _MIN_PART_LENGTH and suffix.lower() in known
    ]
    between_words = (index for index in indices if stem[:index].lower() in known)
    return next(between_words, indices[0] if indices else None)


def remove_compound_separators(form: str, lemma: str, upos: str) -> str:
    """Return `lemma` without the `_` that some treebanks put between the parts of a compound."""
    if COMPOUND_SEPARATOR not in lemma or COMPOUND_SEPARATOR in form:
        return lemma
    *parts, last = lemma.split(COMPOUND_SEPARATOR)
    joined = "".join(parts)
    if upos == "VERB" or not last:
        return joined + last or lemma
    # The form has the linking letters that the lemma leaves out: fiets-en-stalling.
    form = normalize_nfc(form)
    for length in range(len(last), 0, -1):
        index = form.lower().rfind(last[:length].lower(), max(1, len(joined) - len(parts)))
        if index > 0:
            return lemma[0] + (form[1:index].lower() if lemma.islower() else form[1:index]) + last
    return joined + last
