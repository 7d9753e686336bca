"""Reproduce Björkelund et al.: self-train the perceptron with three seeds, and analyse the gain.

TREEBANK is a directory with train.conllu, dev.conllu and test.conllu. The same command resumes.
"""

import argparse
from pathlib import Path

from common import get_splits, parse_gold_tokens, record

import treestill


def main() -> None:
    """Run or resume each seed, and record its scores and breakdowns."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("treebank", type=Path)
    parser.add_argument("raw", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--second", help="a trained network, to save training one for each seed")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    train, dev, test = get_splits(args.treebank)
    for seed in args.seeds:
        run = args.runs / f"seed-{seed}"
        options = {"second": args.second, "seed": seed, "workers": args.workers}
        report = treestill.selftrain(train, args.raw, run, dev=dev, test=test, **options)
        result = {
            "selection": report["selection"],
            "seconds": [stage["seconds"] for stage in report["stages"]],
        }
        for split, gold in (("dev", dev), ("test", test)):
            models = [run / "stages" / stage["name"] for stage in report["stages"]]
            a, b = (parse_gold_tokens(model, gold) for model in models)
            comparison = treestill.compare(gold, a, b, train=train, added=run / "added.conllu")
            result[split] = {
                name: [round(scores[name].f1, 2) for scores in (comparison.a, comparison.b)]
                for name in ("UAS", "LAS")
            } | {"p": round(comparison.p_value, 4)}
            if split == "dev":
                result["dev breakdowns"] = {
                    name: {row.category: f"{row.total} {row.a} {row.b - row.a:+}" for row in rows}
                    for name, rows in comparison.breakdowns.items()
                    if name != "relation"
                }
        record("self_training", f"seed {seed}", result)


if __name__ == "__main__":
    main()
