"""The spaCy factory `treestill`, as in `spacy.blank("de").add_pipe("treestill")`.

spaCy imports this module through an entry point in every process, so importing it only registers
the factory.
"""

from collections.abc import Callable

from spacy.language import Language
from spacy.tokens import Doc

_ASSIGNED_ATTRIBUTES = ("lemma", "pos", "tag", "morph", "dep", "head", "is_sent_start")


@Language.factory(
    "treestill",
    default_config={
        "model": None,
        "abbreviations": [],
        "input": "text",
        "plain_lemmas": False,
        "join_particles": False,
        "confidence": False,
        "keep_tokens": False,
    },
    retokenizes=True,
    assigns=[*(f"token.{name}" for name in _ASSIGNED_ATTRIBUTES), "doc.sents"],
)
def make_component(
    nlp: Language,
    name: str,
    model: str | None,
    abbreviations: list[str],
    input: str,
    plain_lemmas: bool,
    join_particles: bool,
    confidence: bool,
    keep_tokens: bool,
) -> Callable[[Doc], Doc]:
    """Create the component. `model` defaults to the bundled model of the pipeline's language."""
    from treestill.spacy_plugin.component import Component, build_options

    options = build_options(input, plain_lemmas, join_particles, confidence)
    return Component(nlp, name, model or str(nlp.lang), abbreviations, options, keep_tokens)
