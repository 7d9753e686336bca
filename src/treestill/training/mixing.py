"""A student's training data: model-labelled shards, each mixed with gold sentences."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from treestill.arrays import IndexArray
from treestill.corpus.block import SentenceBlock
from treestill.corpus.conllu import read_conllu_blocks
from treestill.corpus.treebank import ShardedDataset, count_words
from treestill.runtime.model import Model
from treestill.training.data import TrainingData
from treestill.training.sampling import Shard, count_shard_words

_MAX_TREEBANK_REPEATS = 5


def mix_datasets(
    data: TrainingData, shards: Sequence[Shard], tagger: Path | None = None
) -> ShardedDataset:
    """Distribute `distillation.treebank_share` gold words for each raw word over `shards`.

    Args:
        data: Supplies the gold sentences, the settings and the seed.
        shards: Labelled CoNLL-U files.
        tagger: A model that retags each shard, for a parser that reads that model's tags.
    """
    raw_word_count = count_shard_words(shards)
    repeats = data.config.distillation.gold_data_ratio * raw_word_count / count_words(data.train)
    rng = random.Random(data.options.seed)
    indices = range(len(data.train))
    gold_indices = list(indices) * min(int(repeats), _MAX_TREEBANK_REPEATS)
    if repeats < _MAX_TREEBANK_REPEATS:
        gold_indices += rng.sample(indices, round(len(indices) * (repeats % 1)))
    rng.shuffle(gold_indices)
    gold_word_count = sum(len(data.train[index]) for index in gold_indices)
    loader = _MixedShardLoader(
        [s.path for s in shards],
        SentenceBlock.from_sentences(data.train),
        np.array(gold_indices, np.intp),
        tagger,
    )
    return ShardedDataset(len(shards), raw_word_count + gold_word_count, loader)


@dataclass(frozen=True)
class _MixedShardLoader:
    paths: Sequence[Path]
    treebank: SentenceBlock
    gold_indices: IndexArray
    tagger: Path | None

    def __call__(self, index: int) -> SentenceBlock:
        block = SentenceBlock.concatenate(list(read_conllu_blocks(self.paths[index])))
        if self.tagger:
            sentences = block.to_sentences()
            Model.load(self.tagger).annotate(sentences)
            block = SentenceBlock.from_sentences(sentences)
        gold = self.treebank.select(self.gold_indices[index :: len(self.paths)])
        return SentenceBlock.concatenate([block, gold])
