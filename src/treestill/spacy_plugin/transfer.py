"""Moving earlier components' annotation to a `Doc` with the same text and other tokens."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from spacy.tokens import Doc, Span, SpanGroup
from spacy.util import filter_spans
from thinc.types import Ints2d

from treestill.spacy_plugin.extensions import EXTENSION_KEY_PREFIX


def transfer_annotation(source: Doc, target: Doc) -> None:
    """Copy entities, span groups, extensions, the tensor and all document-level data.

    A span grows to the tokens of `target` that it overlaps. A token's value goes to each token
    that it overlaps; where several merge, the first value is used.
    """
    target.cats, target._context = source.cats, source._context
    target.sentiment = source.sentiment
    target.user_hooks = source.user_hooks
    target.user_span_hooks = source.user_span_hooks
    target.user_token_hooks = source.user_token_hooks
    for name, group in source.spans.items():
        target.spans[name] = SpanGroup(
            target, name=group.name, attrs=group.attrs, spans=_move_spans(group, target)
        )
    has_entities = source.to_array(["ENT_IOB"]).any()
    has_tensor = source.tensor.size and len(source.tensor) == len(source)
    if has_entities or has_tensor:
        source_tokens = source.to_array(["IDX"]).searchsorted(target.to_array(["IDX"]), "right") - 1
        if has_tensor:
            target.tensor = source.tensor[source_tokens]
        if has_entities:
            # Outside the entities, keep the difference between "no entity" and "not annotated".
            tags, types = source.to_array(["ENT_IOB", "ENT_TYPE"])[source_tokens].T
            target.from_array(
                ["ENT_IOB"], cast(Ints2d, np.where(types == 0, tags, 0).astype(np.uint64))
            )
            target.set_ents(filter_spans(_move_spans(source.ents, target)), default="unmodified")
    _transfer_user_data(source, target)


def _move_spans(spans: Iterable[Span], target: Doc) -> list[Span]:
    moved = (
        target.char_span(
            span.start_char,
            span.end_char,
            label=span.label,
            kb_id=span.kb_id,
            alignment_mode="expand",
            span_id=span.id,
        )
        for span in spans
    )
    return [span for span in moved if span is not None]


def _transfer_user_data(source: Doc, target: Doc) -> None:
    """Copy `user_data`, in which the keys of token and span extensions have character offsets."""
    # spaCy's stub declares string keys, although it uses tuples itself.
    source_data = cast(dict[object, object], source.user_data)
    target_data = cast(dict[object, object], target.user_data)
    token_values: list[tuple[int, str, object]] = []
    for key, value in source_data.items():
        if not (isinstance(key, tuple) and len(key) == 4 and key[0] == EXTENSION_KEY_PREFIX):
            target_data[key] = value
            continue
        prefix, name, start, end = key
        if start is None:
            target_data[key] = value
        elif end is None:
            token_values.append((start, name, value))
        elif span := target.char_span(start, end, alignment_mode="expand"):
            target_data.setdefault((prefix, name, span.start_char, span.end_char), value)
    lengths = {token.idx: len(token) for token in source} if token_values else {}
    for start, name, value in sorted(token_values, key=lambda entry: entry[0]):
        span = target.char_span(start, start + lengths.get(start, 1), alignment_mode="expand")
        for token in span or ():
            target_data.setdefault((EXTENSION_KEY_PREFIX, name, token.idx, None), value)
