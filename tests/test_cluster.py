"""Ray and torchrun, on the loopback interface."""

import gzip
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import ray
import toy
from helpers import run_failing_cli

import treestill
from treestill import TreestillError
from treestill.execution import ray_executor, sharding
from treestill.tokenizer import blocks


@pytest.fixture(scope="module")
def cluster():
    """A cluster with one logical GPU, which the tasks here do not use."""
    context = ray.init(
        address="local",
        num_cpus=2,
        num_gpus=1,
        include_dashboard=False,
        object_store_memory=200_000_000,
        _node_ip_address="127.0.0.1",
    )
    yield context.address_info["address"]
    ray.shutdown()


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    """One long document and many short ones, which give several shards."""
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 1000)
    monkeypatch.setattr(sharding, "JOBS_PER_SHARD", 3)
    texts = [sentence.text for sentence in toy.treebank(250, 5)]
    records = [{"text": "\n\n".join(texts[:200])}, *({"text": t, "n": 1} for t in texts[200:])]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return tmp_path / "a.jsonl"


def join_files(paths):
    return b"".join(path.read_bytes() for path in paths)


@pytest.mark.parametrize("format", ["conllu", "jsonl"])
def test_shards_resume_and_join_to_the_local_output(cluster, de, corpus, tmp_path, format):
    treestill.parse_files(de, corpus, tmp_path / "local", format=format, workers=1)
    expected = (tmp_path / "local").read_bytes()
    parse = partial(
        treestill.parse_on_cluster, de, corpus, tmp_path / "out", cluster, format=format
    )
    shards = parse()
    assert len(shards) > 2
    assert join_files(shards) == expected

    modified = shards[0].stat().st_mtime_ns
    shards[1].unlink()
    assert join_files(parse(encoding="utf-8", confidence=False)) == expected
    assert shards[0].stat().st_mtime_ns == modified
    with pytest.raises(TreestillError, match=r"started with other .*options"):
        parse(confidence=True)


def test_a_killed_worker_is_replaced_a_limited_number_of_times(cluster, de, tmp_path, monkeypatch):
    def die_repeatedly(parser, death_count):
        with (tmp_path / str(death_count)).open("a") as attempts:
            attempts.write("x")
        if (tmp_path / str(death_count)).stat().st_size <= death_count:
            os.kill(os.getpid(), signal.SIGKILL)
        return death_count

    monkeypatch.setattr(ray_executor, "MAX_TASK_RETRIES", 1)
    results = ray_executor.map_on_cluster(die_repeatedly, de, [1, 99], 2)
    assert next(results) == 1
    with pytest.raises(TreestillError, match="2 workers died"):
        next(results)
    assert (tmp_path / "99").read_text() == "xx"


def test_gpu_tasks_keep_their_worker_and_model(cluster, de, monkeypatch):
    def describe_worker(parser, _):
        return os.getpid(), id(parser), os.environ["ORT_DISABLE_TELEMETRY"]

    spec_class = ray_executor._ParserSpec
    monkeypatch.setattr(
        ray_executor, "_ParserSpec", lambda **fields: spec_class(**fields | {"device": "cpu"})
    )
    workers = set(ray_executor.map_on_cluster(describe_worker, de, range(4), 1, "cuda"))
    assert len(workers) < 4
    assert {telemetry_disabled for *_, telemetry_disabled in workers} == {"1"}


def test_bad_input_on_the_cluster_gets_its_message(cluster, tmp_path, monkeypatch):
    (tmp_path / "a.conllu").write_text("1\tnot CoNLL-U\n")
    arguments = "parse", tmp_path / "a.conllu", "-m", "de", "--ray", cluster
    output = "-o", tmp_path / "shards"
    assert "a.conllu:1: expected 10 " in run_failing_cli(*arguments, *output)
    assert "set --output to a directory" in run_failing_cli(*arguments)
    assert "not a directory of shards" in run_failing_cli(*arguments, "-o", tmp_path)
    monkeypatch.setattr(ray, "cluster_resources", lambda: {"CPU": 2})
    message = run_failing_cli(*arguments, *output, "--device", "cuda")
    assert "--device cuda: the cluster has no GPU" in message


def test_the_cluster_labels_as_one_machine_does(cluster, files, tiny, tmp_path):
    short = {"passes": 0.1}
    config = tiny(training=short, student_training=short, fine_tuning=short)
    for name, address in (("local", None), ("remote", cluster)):
        options = {"teacher": "de", "config": config, "ray": address}
        treestill.distill(files.train, files.raw, tmp_path / name, **options)
    local, remote = (path.read_bytes() for path in tmp_path.glob("*/labels/teacher/*"))
    assert b"\tnsubj\t" in gzip.decompress(local)
    assert local == remote


TORCHRUN_SCRIPT = """
import copy, math, sys
import torch
import treestill
from test_trainer import SENTENCES, build_network, iter_batches
from treestill.neural import optimization
from treestill.neural.distributed import DistributedTrainingStep, distributed_context

config_path, treebank, output = sys.argv[1:]
optimization._MAX_GRADIENT_NORM = math.inf  # Clipping would hide a wrong scale.
with distributed_context("cpu", 1) as group:
    assert group.world_size == 2
    config = treestill.load_config(path=config_path, training={"dropout": 0.3, "passes": 1})
    network = build_network(config)
    torch.nn.init.normal_(network.embedding.table)
    (batch,) = iter_batches(network, SENTENCES[:7])
    gradients = []
    for step_class in (DistributedTrainingStep, optimization.TrainingStep):
        replica = copy.deepcopy(network)
        step = step_class(replica, config.training, torch.ones(config.network.buckets))
        step.run(batch, 200, rate_factor=0, seed=0)
        weights = replica.named_parameters()
        gradients.append({name: w.grad.to_dense() for name, w in weights if w.grad is not None})
    assert gradients[1]["embedding.table"].abs().max() > 1e-4
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)
    treestill.train(treebank, output, config=config, workers=1, device="cpu")
"""


def test_two_processes_compute_the_gradients_of_one_and_train_a_model(files, tmp_path):
    (tmp_path / "script.py").write_text(TORCHRUN_SCRIPT)
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += [tmp_path / "script.py", files.config, files.train, tmp_path / "model"]
    search_path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    subprocess.run(command, check=True, timeout=200, env=os.environ | {"PYTHONPATH": search_path})
    assert treestill.load(tmp_path / "model")("Der Hund sucht.").sentences[0].root
