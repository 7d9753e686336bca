"""Mapping of a function over the sentences of a corpus, on all cores and in bounded memory."""

from collections.abc import Callable, Generator, Iterable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Unpack

from treestill.corpus.chunk import CorpusChunk
from treestill.execution.input_files import Corpus, open_corpus
from treestill.execution.jobs import Job, iter_jobs, process_job
from treestill.execution.options import CorpusOptions
from treestill.io.streams import Source
from treestill.workers import map_ordered, resolve_worker_count

if TYPE_CHECKING:
    from treestill.runtime.parser import Parser


def map_corpus[Result](
    function: Callable[[CorpusChunk], Result],
    sources: Corpus | Source | Iterable[Source],
    parser: Parser | None = None,
    *,
    workers: int | None = None,
    **options: Unpack[CorpusOptions],
) -> Generator[Result]:
    """Yield `function(chunk)` for the consecutive chunks of a corpus, in order.

    Args:
        function: Runs in a worker process, so it and its result must be picklable. A chunk can
            have no sentences.
        sources: As for `open_corpus`, or an open corpus, which has its own options.
        parser: Parses the input. Without one, all files must be CoNLL-U, and are read unchanged.
        workers: The number of cores to use. None means all.
        **options: See `parse_files`.
    """
    with (
        nullcontext(sources)
        if isinstance(sources, Corpus)
        else open_corpus(sources, conllu_only=parser is None, **options)
    ) as corpus:
        if parser is None:
            jobs, process_count = iter_jobs(corpus, None), resolve_worker_count(workers)
        else:
            parser.configure_runtime(workers)
            jobs = iter_jobs(corpus, parser.tokenizer)
            process_count = parser.get_process_count(workers)
        yield from map_ordered(partial(apply_to_job, function, parser), jobs, process_count)


def apply_to_job[Result](
    function: Callable[[CorpusChunk], Result], parser: Parser | None, job: Job
) -> Result:
    """Return `function` of the chunk that `job` gives."""
    return function(process_job(parser, job))
