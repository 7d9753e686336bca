"""A small German-like language with known trees, so that tests can train in seconds."""

import random

from treestill import Sentence
from treestill.corpus.sentence import Multiword

NOUNS = "Hund Garten Baum Tisch Berg Weg Brief Freund Stein Film Fisch Kreis".split()
VERBS = "mach such hol mal kauf lieb zeig frag".split()
ADJECTIVES = "alt neu klein rot schön".split()


def sentence(rng, number):
    rows, multiwords = [], []  # form, lemma, upos, feats, head's row (None for the verb), relation

    def noun_phrase(relation, before):
        adjectives = rng.sample(ADJECTIVES, rng.choice([0, 0, 1, 2]))
        noun = len(rows) + len(before) + len(adjectives)
        rows.extend(
            [form, lemma, upos, "_", noun, relation] for form, lemma, upos, relation in before
        )
        rows.extend([a + "e", a, "ADJ", "Degree=Pos", noun, "amod"] for a in adjectives)
        lemma, plural = rng.choice(NOUNS), rng.random() < 0.4
        feats = "Number=Plur" if plural else "Number=Sing"
        rows.append([lemma + "en" * plural, lemma, "NOUN", feats, None, relation])

    noun_phrase("nsubj", [("Der", "der", "DET", "det")])
    verb, stem = len(rows), rng.choice(VERBS)
    rows.append([stem + "t", stem + "en", "VERB", "Tense=Pres", -1, "root"])
    if rng.random() < 0.7:
        noun_phrase("obj", [("den", "der", "DET", "det")])
    if rng.random() < 0.5:
        multiwords.append(Multiword(len(rows) + 1, len(rows) + 2, "im"))
        noun_phrase("obl", [("in", "in", "ADP", "case"), ("dem", "der", "DET", "det")])
    rows.append([".", ".", "PUNCT", "_", None, "punct"])

    forms, lemmas, upos, feats, heads, relations = map(list, zip(*rows, strict=True))
    s = Sentence(forms)
    s.lemma, s.upos, s.feats, s.deprel, s.multiwords = lemmas, upos, feats, relations, multiwords
    s.xpos = [tag[:2] for tag in upos]
    s.head = [(verb if head is None else head) + 1 for head in heads]
    s.misc[-2] = "SpaceAfter=No"
    s.comments = [f"# sent_id = {number}", f"# text = {s.text}"]
    return s


def treebank(size, seed):
    rng = random.Random(seed)
    return [sentence(rng, number) for number in range(1, size + 1)]
