"""The baseline of search_speed.py: count verb-object pairs in a CoNLL-U file with Udapi.

Trees are read one at a time, which is Udapi's fastest way and keeps its memory flat.
"""

import json
import sys
from collections import Counter

from udapi.block.read.conllu import Conllu


def count_pairs(path: str) -> Counter[tuple[str, str]]:
    """Count the lemmas of verbs and their noun objects."""
    reader = Conllu(files=path)
    reader.next_filehandle()
    counts: Counter[tuple[str, str]] = Counter()
    while (tree := reader.read_tree()) is not None:
        for node in tree.descendants:
            if node.deprel == "obj" and node.upos == "NOUN" and node.parent.upos == "VERB":
                counts[node.parent.lemma, node.lemma] += 1
    return counts


if __name__ == "__main__":
    for (verb, noun), count in count_pairs(sys.argv[1]).most_common():
        print(json.dumps({"V.lemma": verb, "O.lemma": noun, "count": count}))
