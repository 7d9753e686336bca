"""Inflection lexicons: UniMorph tables, and lists of form, lemma and tag."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from treestill.corpus.misc import BLANK
from treestill.encoding.lemmas import normalize_nfc
from treestill.errors import TreestillError
from treestill.io.streams import StrPath, get_source_name, read_lines, to_path_list

_FORM_HEADERS = ("form", "token", "word", "wordform")
_UNIMORPH_UPOS = {
    **{upos: upos for upos in ("ADJ", "ADP", "ADV", "AUX", "DET", "INTJ", "NUM", "PART", "PROPN")},
    **dict.fromkeys(("V", "V.PTCP", "V.CVB", "V.MSDR"), "VERB"),
    **{"N": "NOUN", "PRO": "PRON", "ART": "DET", "COMP": "SCONJ", "CONJ": "CCONJ"},
}
_UPOS_TAGS = frozenset(_UNIMORPH_UPOS.values())
_UNIMORPH_FEATURES = {
    "Aspect": {"IPFV": "Imp", "PFV": "Perf", "PROG": "Prog"},
    "Case": {
        case.upper(): case for case in ("Abl", "Acc", "Dat", "Erg", "Gen", "Ins", "Nom", "Voc")
    },
    "Definite": {"DEF": "Def", "INDF": "Ind"},
    "Degree": {"CMPR": "Cmp", "COMPV": "Cmp", "SPRL": "Sup"},
    "Gender": {"FEM": "Fem", "MASC": "Masc", "NEUT": "Neut"},
    "Mood": {"COND": "Cnd", "IMP": "Imp", "IND": "Ind", "OPT": "Opt", "SBJV": "Sub"},
    "Number": {"DU": "Dual", "PL": "Plur", "SG": "Sing"},
    "Person": {"1": "1", "2": "2", "3": "3"},
    "Tense": {"FUT": "Fut", "PRS": "Pres", "PST": "Past"},
    "VerbForm": {"NFIN": "Inf", "V.CVB": "Conv", "V.MSDR": "Vnoun", "V.PTCP": "Part"},
    "Voice": {"ACT": "Act", "MID": "Mid", "PASS": "Pass"},
}
"""By UD feature, the UD value of each UniMorph label. Other labels are ignored."""


class Analysis(NamedTuple):
    """One reading of a form."""

    lemma: str
    tag: str = BLANK
    """A UPOS, an XPOS of the treebank, or `_` if the part of speech is unknown."""
    feats: str = BLANK
    """Features as in the FEATS column."""


@dataclass
class Lexicon:
    """The readings of inflected forms, from a source other than the treebank."""

    analyses: dict[str, list[Analysis]] = field(default_factory=dict)
    """By form."""

    @classmethod
    def read(cls, paths: StrPath | Iterable[StrPath], encoding: str = "utf-8") -> Lexicon:
        """Read and merge tab-separated files, compressed or not.

        A file is a UniMorph table (lemma, form, features such as `V;IND;PRS;2;SG`) or a list
        (form, lemma, and optionally a tag and FEATS). A header may name the first two columns.

        Raises:
            TreestillError: A file is unreadable, empty, or has a row with the wrong columns.
        """
        lexicon = cls()
        for path in to_path_list(paths):
            rows = list(_read_rows(path, encoding))
            is_unimorph = 2 * sum(map(_is_unimorph_row, rows)) > len(rows)
            rows = _order_columns(rows, is_unimorph)
            if not rows:
                raise TreestillError(f"{get_source_name(path)}: the lexicon has no entries")
            if 2 * sum(row[0] in _UPOS_TAGS or row[1] in _UPOS_TAGS for row in rows) > len(rows):
                raise TreestillError(
                    f"{get_source_name(path)}: one of the first two columns has tags; "
                    "expected the columns form, lemma and tag, in that order"
                )
            if is_unimorph:
                lexicon._add_unimorph_rows(rows)
            else:
                for form, *cells in rows:
                    analysis = Analysis(*cells)
                    if (upos := analysis.tag.upper()) in _UPOS_TAGS:
                        analysis = analysis._replace(tag=upos)
                    lexicon.add(form, analysis)
        return lexicon

    def add(self, form: str, analysis: Analysis) -> None:
        """Add a reading of `form`, unless it is a duplicate."""
        analyses = self.analyses.setdefault(form, [])
        if analysis not in analyses:
            analyses.append(analysis)

    def select_attested(self, vocabulary: Container[str]) -> Lexicon:
        """Return the entries whose lower-cased form is in `vocabulary`."""
        entries = self.analyses.items()
        return Lexicon({form: analyses for form, analyses in entries if form.lower() in vocabulary})

    def format_rows(self) -> Iterator[str]:
        """Yield the lines of a list that `read` accepts, sorted by form."""
        for form in sorted(self.analyses):
            for analysis in sorted(self.analyses[form]):
                yield "\t".join([form, *analysis]) + "\n"

    def _add_unimorph_rows(self, rows: list[list[str]]) -> None:
        citation_forms: dict[Analysis, None] = {}
        lemmas = {row[1] for row in rows}
        for phrase, lemma, *labels in rows:
            form, _, particle = phrase.partition(" ")
            # A separated particle is a word of its own: `rufst an` of `anrufen` is `rufst`.
            if " " in lemma or not lemma.removesuffix(particle).startswith(particle):
                continue
            upos, feats = convert_unimorph_labels(labels[0] if labels else BLANK)
            verb = lemma.removeprefix(particle)
            if not particle and form[0] != lemma[0]:  # some tables leave the particle out
                stems = (lemma[start:] for start in range(2, len(lemma) - 3))
                verb = next((s for s in stems if s[0] == form[0] and s in lemmas), lemma)
            self.add(form, Analysis(verb, upos, feats))
            citation_forms[Analysis(lemma, upos)] = None
        for citation in citation_forms:  # some tables leave out the uninflected form
            listed = self.analyses.get(citation.lemma, [])
            if not any(analysis[:2] == citation[:2] for analysis in listed):
                self.add(citation.lemma, citation)


@cache
def convert_unimorph_labels(labels: str) -> tuple[str, str]:
    """Return the UPOS and FEATS for UniMorph labels such as `V;IND;PRS;2;SG`."""
    names = labels.replace("(", ";").replace(")", ";").replace(",", ";").split(";")
    upos = next((_UNIMORPH_UPOS[name] for name in names if name in _UNIMORPH_UPOS), BLANK)
    features = {
        feature: values[name]
        for feature, values in _UNIMORPH_FEATURES.items()
        for name in names
        if name in values
    }
    if upos == "VERB" and features:
        features.setdefault("VerbForm", "Fin")
    return upos, format_features(features)


def format_features(features: dict[str, str]) -> str:
    """Return the FEATS cell of `features`, in CoNLL-U's case-insensitive order."""
    names = sorted(features, key=str.lower)
    return "|".join(f"{name}={features[name]}" for name in names) or BLANK


def _read_rows(path: StrPath, encoding: str) -> Iterator[list[str]]:
    for line_number, line in enumerate(read_lines(path, encoding), 1):
        if not line.strip() or (line.startswith("#") and "\t" not in line):
            continue
        cells = [_unquote(cell.strip()) for cell in normalize_nfc(line).rstrip().split("\t")]
        has_invalid_feats = len(cells) == 4 and not (
            line_number == 1 or cells[3] == BLANK or "=" in cells[3] or _is_unimorph_row(cells)
        )
        if has_invalid_feats or not 2 <= len(cells) <= 4:
            raise TreestillError(
                f"{get_source_name(path)}:{line_number}: invalid lexicon row {line[:80]!r}: "
                "expected 2 to 4 tab-separated columns, either form, lemma, tag and FEATS, "
                "or UniMorph's lemma, form and features"
            )
        if cells[0] and cells[1]:  # UniMorph leaves a form empty where a paradigm has a gap
            yield [cell or BLANK for cell in cells]


def _unquote(cell: str) -> str:
    """Remove the quotation marks that a spreadsheet puts around a cell."""
    is_quoted = len(cell) > 1 and cell[0] == cell[-1] == '"'
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _order_columns(rows: list[list[str]], is_unimorph: bool) -> list[list[str]]:
    """Return `rows` without a header, and with the form before the lemma."""
    first, second = (cell.lower() for cell in rows[0][:2]) if rows else ("", "")
    if "lemma" in (first, second) and (first in _FORM_HEADERS or second in _FORM_HEADERS):
        rows, is_lemma_first = rows[1:], first == "lemma"
    else:  # there are more forms than lemmas, whatever the order
        first_count, second_count = (len({row[index] for row in rows}) for index in (0, 1))
        is_lemma_first = is_unimorph and first_count <= second_count
    return [[row[1], row[0], *row[2:]] for row in rows] if is_lemma_first else rows


def _is_unimorph_row(cells: list[str]) -> bool:
    return len(cells) > 2 and ";" in cells[2] and convert_unimorph_labels(cells[2])[0] != BLANK
