"""Counts of the tags, and of the relative-position labels, that each tagset gives a treebank."""

from collections import Counter
from collections.abc import Sequence

from treestill.corpus.misc import BLANK
from treestill.corpus.treebank import read_treebank
from treestill.encoding.positions import RelativePosition, encode_positions
from treestill.encoding.tagsets import DEFAULT_TAGSETS, check_tagset, get_tags
from treestill.io.streams import StrPath, to_path_list

MAX_RARE_FREQUENCY = 10


def count_labels(
    treebank: StrPath | Sequence[StrPath], inventories: Sequence[str] = (), encoding: str = "utf-8"
) -> dict[str, dict[str, int]]:
    """Count the distinct tags and relative-position labels of a treebank, for each tagset.

    Args:
        treebank: One or more CoNLL-U files.
        inventories: Tagsets such as `upos+Case`. By default, all standard ones that apply.
        encoding: The encoding of the files.

    Returns:
        For each tagset, the counts `tags` and `labels`, and as `rare_tags` and `rare_labels` the
        counts of those that occur at most ten times.
    """
    for tagset in inventories:
        check_tagset(tagset)
    sentences = read_treebank(to_path_list(treebank), encoding)
    if not inventories:
        has_xpos = any(tag != BLANK for sentence in sentences for tag in sentence.xpos)
        inventories = [tagset for tagset in DEFAULT_TAGSETS if has_xpos or "xpos" not in tagset]
    counts = {}
    for tagset in inventories:
        tag_counts, label_counts = Counter[str](), Counter[RelativePosition]()
        for sentence in sentences:
            tags = get_tags(sentence, tagset)
            tag_counts.update(tags)
            label_counts.update(filter(None, encode_positions(sentence, tags)))
        counts[tagset] = {
            "tags": len(tag_counts),
            "rare_tags": sum(count <= MAX_RARE_FREQUENCY for count in tag_counts.values()),
            "labels": len(label_counts),
            "rare_labels": sum(count <= MAX_RARE_FREQUENCY for count in label_counts.values()),
        }
    return counts
