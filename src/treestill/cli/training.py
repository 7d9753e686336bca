"""The commands that train models and vectors."""

from typing import TYPE_CHECKING, Annotated, Literal

import treestill
from treestill.cli.options import Device, Encoding, Output, Ray, Treebank, Workers
from treestill.cli.signatures import Argument, Option
from treestill.errors import TreestillError
from treestill.io.streams import STANDARD_STREAM
from treestill.io.validation import check_paths

if TYPE_CHECKING:
    from treestill.config import Config

Raw = Annotated[
    list[str], Option(metavar="FILE...", help="Running text, a sentence a line, or CoNLL-U.")
]
RunDirectory = Annotated[
    str, Option("--output", "-o", metavar="RUN", help="Run directory. The same command resumes.")
]
RawWords = Annotated[
    int | None, Option(min=1, metavar="N", help="Raw words to sample. [default: 2000000]")
]
Dev = Annotated[
    str | None,
    Option(metavar="FILE", help="CoNLL-U for model selection. [default: a slice of TRAIN]"),
]
Test = Annotated[str | None, Option(metavar="FILE", help="CoNLL-U that is only scored.")]
VectorsFile = Annotated[
    str | None, Option(metavar="FILE", help="Word vectors to input: .npz, or word2vec text.")
]
LexiconFile = Annotated[
    str | None, Option(metavar="FILE", help="Inflections: a UniMorph table, or form, lemma, tag.")
]
Preset = Annotated[str | None, Option(metavar="NAME", help="Named settings.")]
ConfigFile = Annotated[str | None, Option(metavar="FILE", help="Settings in TOML.")]
Skip = Annotated[str, Option(metavar="COLUMNS", help="Columns not to train, as in xpos,feats.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Random seed.")]
Language = Annotated[str | None, Option(metavar="CODE", help="For the model's card.")]
CardText = Annotated[str | None, Option(metavar="TEXT", help="For the model's card.")]
Setting = Annotated[int | None, Option(min=1, metavar="N", help="[default: from the settings]")]


def _build_config(
    preset: str | None,
    path: str | None,
    skip: str = "",
    changes: dict[str, object] | None = None,
    default_preset: str = "default",
) -> Config:
    if preset and path:
        raise TreestillError('give --preset or --config; a config file can say preset = "NAME"')
    columns = skip.lower().replace(",", " ").split() or None
    return treestill.load_config(preset or default_preset, path, skip=columns, **changes or {})


def train(
    treebank: Treebank,
    output: Annotated[str, Option("--output", "-o", metavar="MODEL", help="Model directory.")],
    base: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Continue to train this model.")
    ] = None,
    dev: Dev = None,
    test: Test = None,
    vectors: VectorsFile = None,
    lexicon: LexiconFile = None,
    preset: Preset = None,
    config: ConfigFile = None,
    skip: Skip = "",
    seed: Seed = 1,
    device: Device = "auto",
    workers: Workers = None,
    encoding: Encoding = "utf-8",
    language: Language = None,
    licence: CardText = None,
    credits: CardText = None,
) -> None:
    """Train a model on a treebank."""
    treestill.train(
        treebank,
        output,
        base=base,
        config=_build_config(preset, config, skip),
        lexicon=lexicon,
        dev=dev,
        test=test,
        vectors=vectors,
        seed=seed,
        device=device,
        workers=workers,
        encoding=encoding,
        language=language,
        licence=licence,
        credits=credits,
    )


def distill(
    output: RunDirectory,
    treebank: Annotated[
        list[str] | None,
        Argument(metavar="[TRAIN]...", help="CoNLL-U files to train on. Optional with --from."),
    ] = None,
    base: Annotated[
        str | None, Option("--from", metavar="MODEL", help="Start the student from this model.")
    ] = None,
    raw: Raw = [],  # noqa: B006  (it is not modified)
    teacher: Annotated[
        str | None, Option(metavar="NAME|DIR", help="A Hugging Face encoder or a treestill model.")
    ] = None,
    generations: Annotated[
        int | None, Option(min=1, metavar="N", help="[default: 2, or 1 with a teacher]")
    ] = None,
    raw_words: RawWords = None,
    intermediate_words: Annotated[
        int | None,
        Option(min=0, metavar="N", help="Train a larger student that labels N further raw words."),
    ] = None,
    no_baseline: Annotated[
        bool, Option("--no-baseline", help="With a teacher, skip the baseline.")
    ] = False,
    reuse: Annotated[
        str | None,
        Option(metavar="RUN", help="Reuse that run's raw sample, vectors, teacher and labels."),
    ] = None,
    ray: Ray = None,
    gpu_workers: Annotated[
        int, Option(min=1, metavar="N", help="Processes that label with a teacher on the GPU.")
    ] = 1,
    dev: Dev = None,
    test: Test = None,
    vectors: VectorsFile = None,
    lexicon: LexiconFile = None,
    preset: Preset = None,
    config: ConfigFile = None,
    skip: Skip = "",
    seed: Seed = 1,
    device: Device = "auto",
    workers: Workers = None,
    encoding: Encoding = "utf-8",
    language: Language = None,
    licence: CardText = None,
    credits: CardText = None,
) -> None:
    """Train a better model from a treebank and raw text, or adapt one to raw text."""
    distillation = {
        "generations": generations,
        "raw_words": raw_words,
        "intermediate_words": intermediate_words,
        "baseline": False if no_baseline else None,
    }
    treestill.distill(
        treebank,
        raw,
        output,
        base=base,
        teacher=teacher,
        config=_build_config(preset, config, skip, {"distillation": distillation}),
        reuse=reuse,
        ray=ray,
        gpu_workers=gpu_workers,
        lexicon=lexicon,
        dev=dev,
        test=test,
        vectors=vectors,
        seed=seed,
        device=device,
        workers=workers,
        encoding=encoding,
        language=language,
        licence=licence,
        credits=credits,
    )


def selftrain(
    treebank: Treebank,
    raw: Raw,
    output: RunDirectory,
    second: Annotated[
        str | None,
        Option(
            metavar="PRESET|MODEL", help="The parser that must agree. [default: the other kind]"
        ),
    ] = None,
    raw_words: RawWords = None,
    dev: Dev = None,
    test: Test = None,
    vectors: VectorsFile = None,
    preset: Preset = None,
    config: ConfigFile = None,
    skip: Skip = "",
    seed: Seed = 1,
    device: Device = "auto",
    workers: Workers = None,
    encoding: Encoding = "utf-8",
    language: Language = None,
    licence: CardText = None,
    credits: CardText = None,
) -> None:
    """Retrain a parser (by default paper-perceptron) with sentences that two parsers agree on."""
    changes: dict[str, object] = {"distillation": {"raw_words": raw_words}}
    treestill.selftrain(
        treebank,
        raw,
        output,
        second=second,
        config=_build_config(preset, config, skip, changes, default_preset="paper-perceptron"),
        dev=dev,
        test=test,
        vectors=vectors,
        seed=seed,
        device=device,
        workers=workers,
        encoding=encoding,
        language=language,
        licence=licence,
        credits=credits,
    )


def jackknife(
    treebank: Treebank,
    output: Output = STANDARD_STREAM,
    folds: Annotated[int | None, Option(min=2, metavar="N", help="[default: 10]")] = None,
    tagger: Annotated[
        str | None, Option(metavar="MODEL", help="Save a tagger that is trained on all folds.")
    ] = None,
    dev: Dev = None,
    test: Test = None,
    vectors: VectorsFile = None,
    preset: Preset = None,
    config: ConfigFile = None,
    skip: Skip = "",
    seed: Seed = 1,
    device: Device = "auto",
    workers: Workers = None,
    encoding: Encoding = "utf-8",
    language: Language = None,
    licence: CardText = None,
    credits: CardText = None,
) -> None:
    """Retag a treebank, each fold with a tagger that was trained on the others."""
    check_paths([config], [output])
    treestill.jackknife(
        treebank,
        output,
        tagger=tagger,
        config=_build_config(preset, config, skip, {"folds": folds}),
        dev=dev,
        test=test,
        vectors=vectors,
        seed=seed,
        device=device,
        workers=workers,
        encoding=encoding,
        language=language,
        licence=licence,
        credits=credits,
    )


def embed(
    files: Annotated[list[str] | None, Argument(help="[default: stdin]")] = None,
    output: Output = STANDARD_STREAM,
    input: Annotated[
        Literal["text", "tokens", "conllu"] | None,
        Option(help="[default: conllu or text, by suffix]"),
    ] = None,
    model: Annotated[
        str | None, Option("--model", "-m", metavar="MODEL", help="Tokenize and tag with it.")
    ] = None,
    tags: Annotated[
        str | None, Option(metavar="TAGSET", help="Embed tags, such as upos, not words.")
    ] = None,
    dimensions: Setting = None,
    window: Setting = None,
    passes: Setting = None,
    min_count: Setting = None,
    plain: Annotated[bool, Option("--plain", help="Plain skipgram: ignore word order.")] = False,
    preset: Preset = None,
    config: ConfigFile = None,
    seed: Seed = 1,
    workers: Workers = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Learn vectors by structured skipgram. They are word2vec text, unless -o ends in .npz."""
    check_paths([config], [output])
    section = {
        "dimensions": dimensions,
        "window": window,
        "passes": passes,
        "min_count": min_count,
        "structured": False if plain else None,
    }
    treestill.embed(
        files or STANDARD_STREAM,
        output,
        input=input,
        model=model,
        tags=tags,
        config=_build_config(
            preset, config, changes={"tag_vectors" if tags else "vectors": section}
        ),
        seed=seed,
        workers=workers,
        encoding=encoding,
    )
