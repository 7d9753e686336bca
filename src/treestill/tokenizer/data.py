"""The stored form of a tokenizer. Field names are the keys of `tokenizer.json`."""

from dataclasses import dataclass, field
from typing import Any

from treestill.tokenizer.classifier import Weights
from treestill.tokenizer.multiword import WordRules
from treestill.tokenizer.network import NetworkData


@dataclass
class LanguageData:
    """Word lists of one language. `learn_tokenizer` adds what it finds to those provided.

    Entries are in lower case, with plain apostrophes, and abbreviations lack their last full stop.
    """

    abbreviations: list[str] = field(default_factory=list)
    """Abbreviations that can end a sentence: `etc`."""
    non_final_abbreviations: list[str] = field(default_factory=list)
    """Abbreviations that never end a sentence: `dr`."""
    numeric_abbreviations: list[str] = field(default_factory=list)
    """Words that are abbreviations before a number, and can be ordinary words elsewhere: `art`."""
    bound_suffixes: list[str] = field(default_factory=list)
    """Endings with punctuation that stay in their word's token: `*innen`."""
    clitics: list[str] = field(default_factory=list)
    """Endings that are separate tokens: `'s`."""
    salutations: list[str] = field(default_factory=list)
    """First words of a salutation or sign-off, whose line is a sentence despite its comma."""
    suspension_words: list[str] = field(default_factory=list)
    """Words that follow a suspended hyphen, as `und` does in `Ein- und Ausgang`."""


@dataclass
class TokenizerData:
    """Everything that a tokenizer learns. `dataclasses.asdict` gives its JSON form."""

    words: dict[str, int] = field(default_factory=dict)
    """How often each token occurs in the treebank, other than before a full stop."""
    abbreviations: list[str] = field(default_factory=list)
    """Lower-case words that nearly always have a full stop after them."""
    ordinal_cues: list[str] = field(default_factory=list)
    """Contexts in which a number with a full stop is an ordinal: `am 0.`, `0. mai`."""
    sentence_weights: Weights = field(default_factory=dict)
    token_weights: Weights = field(default_factory=dict)
    word_rules: WordRules = field(default_factory=WordRules)
    closers: list[str] = field(default_factory=list)
    """Closing punctuation that stays with the preceding sentence after a space: `Oui. »`."""
    # Model formats 1 to 3 lack the remaining fields.
    language: LanguageData = field(default_factory=LanguageData)
    dotted_tokens: list[str] = field(default_factory=list)
    """The abbreviations whose token includes the full stop, inside a sentence."""
    non_final_words: list[str] = field(default_factory=list)
    """Frequent lower-case words that hardly ever end a sentence."""
    hyphenated_words: list[str] = field(default_factory=list)
    """Lower-case compounds that keep a hyphen which falls at a line end: `well-known`."""
    line_weights: Weights = field(default_factory=dict)
    network: NetworkData | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> TokenizerData:
        """Build an instance from the parsed `tokenizer.json` of any release."""
        nested = {
            "word_rules": WordRules(**data["word_rules"]),
            "language": LanguageData(**data.get("language", {})),
            "network": NetworkData(**data["network"]) if data.get("network") else None,
        }
        return cls(**{**data, **nested})
