"""Separated verb particles in lemmas, as in `op_stellen` for `stelde ... op` in some treebanks.

The edit rules learn the verb alone, and the tree determines which particle is attached to it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from treestill.corpus.block import SentenceBlock
from treestill.corpus.column import Column
from treestill.corpus.misc import BLANK
from treestill.corpus.sentence import Sentence
from treestill.encoding.lemmas import expand_ligatures, normalize_nfc

PARTICLE_RELATION = "compound:prt"
_JOINERS = ("_", "+", "")
_MAX_PARTICLE_LENGTH = 6
_MIN_INFIX_FRACTION = 0.02


def learn_particles(sentences: Sequence[Sentence]) -> dict[str, str]:
    """Return the particles that lemmas usually contain, each with its prefix: `op` has `op_`."""
    block = SentenceBlock.from_sentences([s for s in sentences if PARTICLE_RELATION in s.deprel])
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for verb, particle in _find_particles(block).items():
        if not block.form[verb].lower().startswith(particle):
            prefixes = (particle + joiner for joiner in _JOINERS)
            counts[particle][next(filter(block.lemma[verb].startswith, prefixes), "")] += 1
    usual = {particle: prefixes.most_common(1)[0][0] for particle, prefixes in counts.items()}
    return {particle: prefix for particle, prefix in usual.items() if prefix}


def strip_particles(block: SentenceBlock, prefixes: Mapping[str, str]) -> Column:
    """Return the lemmas of `block` without the `prefixes` of their separated particles."""

    def strip_prefix(lemma: str, particle: str) -> str:
        return lemma.removeprefix(prefixes.get(particle, "")) or lemma

    return _edit_verb_lemmas(block, block.lemma, strip_prefix) if prefixes else block.lemma


def attach_block_particles(
    block: SentenceBlock, lemmas: Column, prefixes: Mapping[str, str]
) -> Column:
    """Return `lemmas` with the `prefixes` of the particles that the trees of `block` attach."""

    def add_prefix(lemma: str, particle: str) -> str:
        prefix = prefixes.get(particle, "")
        return lemma if lemma.startswith(prefix) else prefix + lemma

    return _edit_verb_lemmas(block, lemmas, add_prefix) if prefixes else lemmas


class ParticleJoiner:
    """Joins every separated particle to its verb's lemma, whether or not the treebank does."""

    def __init__(self, prefixes: Mapping[str, str], verb_lemmas: Mapping[str, str]) -> None:
        """Infer how particles are joined from a model's particle `prefixes` and its verb forms.

        The treebank's own way comes first. Otherwise, a particle is a prefix if verbs inflect
        between a prefix and their stem (`vor-ge-stellt`), and else a second word (`give up`).
        """
        self._prefixes = prefixes
        joiners = Counter(prefix.removeprefix(particle) for particle, prefix in prefixes.items())
        self._joiner = max(joiners, key=joiners.__getitem__, default="")
        infix_count = sum(map(_has_infix, verb_lemmas, verb_lemmas.values(), strict=True))
        self._is_prefix = bool(prefixes) or infix_count > _MIN_INFIX_FRACTION * len(verb_lemmas)

    def join(self, block: SentenceBlock) -> Column:
        """Return the lemmas of `block`, with the particles that its trees attach."""

        def add_particle(lemma: str, particle: str) -> str:
            if particle in self._prefixes:  # the decoder has attached it
                return lemma
            particle = expand_ligatures(normalize_nfc(particle))
            return particle + self._joiner + lemma if self._is_prefix else f"{lemma} {particle}"

        return _edit_verb_lemmas(block, block.lemma, add_particle)


def _has_infix(form: str, lemma: str) -> bool:
    """Return whether `form` has two more letters than `lemma` between a prefix and the stem."""
    return any(
        form[:length] == lemma[:length]
        and form[length + 2 : length + 5] == lemma[length : length + 3]
        for length in range(2, min(len(lemma) - 3, _MAX_PARTICLE_LENGTH + 1))
    )


def _find_particles(block: SentenceBlock) -> dict[int, str]:
    """Return the lower-cased last particle of each verb, by the verb's index in `block`."""
    indices = np.flatnonzero(block.deprel.equals(PARTICLE_RELATION) & (block.head > 0))
    verbs = indices - block.positions[indices] + block.head[indices] - 1
    return dict(zip(verbs.tolist(), map(str.lower, block.form.take(indices).cells), strict=True))


def _edit_verb_lemmas(
    block: SentenceBlock, lemmas: Column, edit: Callable[[str, str], str]
) -> Column:
    """Replace the lemma of each verb that has a particle by `edit(lemma, particle)`."""
    particles = _find_particles(block)
    if not particles:
        return lemmas
    verbs = np.fromiter(particles, np.intp, len(particles))
    pairs = zip(lemmas.take(verbs).cells, particles.values(), strict=True)
    edited = [lemma if lemma == BLANK else edit(lemma, particle) for lemma, particle in pairs]
    return lemmas.replace(verbs, edited)
