import gzip
import textwrap
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp

import pytest
import toy
from helpers import DATA

import treestill
from treestill.training import sampling
from treestill.training.raw_text import HeldOutFilter, read_raw_sentences

IN_DOMAIN = [f"Der Hund malt {number} Mal." for number in range(100)]
OUT_OF_DOMAIN = [f"Paragraf {number} gilt hier entsprechend." for number in range(900)]


@pytest.fixture
def sample_shards(tmp_path):
    tokenizer = treestill.load(DATA / "stored" / "format-3-network").tokenizer

    def write_and_read_shards(text, dev=(), **settings):
        directory = Path(mkdtemp(dir=tmp_path))
        (directory / "raw.txt").write_text(text, "utf-8")
        sentences = read_raw_sentences(directory / "raw.txt", tokenizer, "utf-8")
        config = treestill.load_config(distillation=settings).distillation
        held_out, treebank = HeldOutFilter(dev, tokenizer), toy.treebank(100, 0)
        sampling.write_shards(sentences, held_out, treebank, config, 1, directory, annotated=False)
        paths = [shard.path for shard in sampling.list_shards(directory)]
        return [gzip.decompress(path.read_bytes()).decode().splitlines() for path in paths]

    return write_and_read_shards


@pytest.mark.parametrize("like_treebank", [0, 0.5, 1])
@pytest.mark.parametrize("layout", ["lines", "wrapped"])
def test_sample_is_shuffled_without_duplicates_or_held_out_sentences(
    sample_shards, monkeypatch, layout, like_treebank
):
    monkeypatch.setattr(sampling, "SHARD_WORDS", 300)
    dev = toy.treebank(20, 1)
    expected = [f"Der Hund Nummer {number} malt." for number in range(200)]
    texts = [*expected, *(s.text for s in dev), dev[0].text.upper(), *expected]
    text = "\n".join(texts) if layout == "lines" else textwrap.fill(" ".join(texts), 70)
    shards = sample_shards(text, dev, raw_words=2000, like_treebank=like_treebank)
    sampled = list(chain.from_iterable(shards))
    assert len(shards) == 4
    assert sampled != expected
    assert sorted(sampled) == sorted(expected)


def test_in_domain_fraction_selects_similar_sentences(sample_shards):
    text = "\n".join(IN_DOMAIN + OUT_OF_DOMAIN)
    (random,), (half,), (selected,) = (
        sample_shards(text, raw_words=480, like_treebank=fraction) for fraction in (0, 0.5, 1)
    )
    assert len(random) == len(set(half)) == len(set(selected)) == 80
    assert half[:40] == random[:40]
    assert len(set(random) & set(IN_DOMAIN)) < 20
    assert set(half[40:] + selected) <= set(IN_DOMAIN)


def test_intermediate_words_are_all_remaining_sentences(sample_shards):
    text, settings = "\n".join(IN_DOMAIN + OUT_OF_DOMAIN), {"raw_words": 480, "like_treebank": 0.5}
    first, second = sample_shards(text, intermediate_words=10_000, **settings)
    assert [first] == sample_shards(text, **settings)
    assert sorted(first + second) == sorted(IN_DOMAIN + OUT_OF_DOMAIN)
