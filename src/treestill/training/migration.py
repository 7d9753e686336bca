"""Resuming a run of an earlier format with the defaults that it was started with."""

from pathlib import Path

from treestill.config import Config, inherit_sections, load_config, read_settings
from treestill.io.directories import JsonObject

_FORMAT_3_DEFAULTS_FILE = Path(__file__).with_name("format_3_defaults.toml")
_FORMAT_1_DEFAULTS: JsonObject = {
    "network": {"word_vectors": 0, "particles": False},
    "teacher_network": {"word_vectors": 0, "particles": False},
    "student_training": {"temperature": 0},
}
_FORMAT_2_TRANSFORMER_RATE = 4e-3

_IMPLIED_VALUES: JsonObject = {
    "like_treebank": 0,
    "intermediate_words": 0,
    "baseline": True,
    "trainable_vectors": False,
    "muon_rate": 0,
    "pretrained_dropout": False,
}
"""Settings that a stored run may lack, with the value that it was effectively started with."""


def add_implied_settings(stored: JsonObject, config: Config) -> JsonObject:
    """Return `stored` with the settings that were added since, so that it cannot change them."""
    completed = {"base": None, "vectors_file": None, "lexicon_file": None} | stored
    for name, section in config.model_dump().items():
        if isinstance(section, dict) and name in stored:
            implied = {key: value for key, value in _IMPLIED_VALUES.items() if key in section}
            completed[name] = implied | stored[name]
    return completed


def migrate_config(config: Config, stored: JsonObject) -> Config:
    """Return `config` as the release that wrote the run settings `stored` would have built it."""
    version = stored["format"]
    if version > 3:
        return config
    settings = config.model_dump()
    _restore_original_defaults(settings, stored)
    if version == 1:
        settings["student_network"] = settings["network"]
    if version == 2 and config.student_network.encoder == "transformer":
        current_rate = load_config("paper-transformer").student_training.learning_rate
        stored_rate = stored.get("student_training", {}).get("learning_rate")
        if stored_rate == _FORMAT_2_TRANSFORMER_RATE and (
            config.student_training.learning_rate == current_rate
        ):
            settings["student_training"]["learning_rate"] = stored_rate
    # Up to format 3, a config file replaced selftrain's default preset, which is a perceptron.
    if stored.get("recipe") == "selftrain" and stored.get("kind") == "network":
        settings["kind"] = "network"
    # Up to format 3, an inherited `passes` took precedence over a section's `effort`.
    for name, section in settings.items():
        if name != "training" and isinstance(section, dict) and section.get("passes", 0) is None:
            section["passes"] = stored.get(name, {}).get("passes")
    return Config(**settings)


def _restore_original_defaults(settings: JsonObject, stored: JsonObject) -> None:
    """Replace each current default in `settings` with the former one, if the run has that."""
    current_defaults = load_config().model_dump()
    original_defaults = inherit_sections(read_settings(_FORMAT_3_DEFAULTS_FILE))
    if stored["format"] == 1:
        for name, overrides in _FORMAT_1_DEFAULTS.items():
            original_defaults[name] |= overrides
    for name, section in settings.items():
        if not isinstance(section, dict) or name not in original_defaults:
            continue
        stored_section = stored.get(name, {})
        for key in section.keys() & (original_defaults[name].keys() | stored_section.keys()):
            original_value = original_defaults[name].get(key)
            has_original_value = stored_section.get(key, original_value) == original_value
            if has_original_value and section[key] == current_defaults[name][key]:
                section[key] = original_value
