"""Each rule's false alarms and misses on the synthetic corpus: python benchmarks/accuracy.py [PROBLEMS]"""

import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np
from tabulate import tabulate
from tqdm import tqdm

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from corpus import matmul, quantised, undeclared
from corpus.common import optional_torch, store, to_torch

from pytest_ascendop import AscendError
from pytest_ascendop.assess import Judge
from pytest_ascendop.functions import load_function
from pytest_ascendop.runner.prepare import default_reference
from pytest_ascendop.verdict.oracle import Oracle
from pytest_ascendop.verdict.rules import RULES, Rule

FAMILIES = {"matmul": matmul, "quantised": quantised, "undeclared": undeclared}


@lru_cache(maxsize=1)
def judge_of(problem):
    """What `verify` decides by, without the diagnosis that would follow each failure."""
    here = [Path.cwd()]
    function = problem.op if callable(problem.op) else load_function(default_reference(problem.op, here), here, "")
    return Judge(Oracle(function, problem.inputs, problem.attrs, ["y"]), Rule())


def by_rule(rule):
    def passes(problem, actual):
        try:
            return judge_of(problem).passes("y", actual, Rule(rule))
        except AscendError:
            return False

    return passes


def by_assert_close(problem, actual):
    try:
        optional_torch().testing.assert_close(to_torch(actual), to_torch(store(problem.exact, actual.dtype)))
    except AssertionError:
        return False
    return True


def main(count, rules):
    judges = {rule: by_rule(rule) for rule in rules}
    judges |= {"torch.testing.assert_close": by_assert_close} if optional_torch() else {}
    totals, mistakes = Counter(), Counter()
    for family, seed in tqdm([(family, seed) for family in FAMILIES for seed in range(count)], disable=None):
        problem = FAMILIES[family].problem(seed)
        for is_correct, outputs in ((True, problem.correct), (False, problem.faulty)):
            totals[family, is_correct] += len(outputs)
            for (name, actual), judge in ((pair, judge) for pair in outputs.items() for judge in judges):
                if judges[judge](problem, actual) != is_correct:
                    mistakes[judge, family, is_correct] += 1
                    if judge == "float_limit":
                        print(f"{'false alarm' if is_correct else 'miss'}: seed {seed}, {problem.label}, {name}")
    columns = [(family, is_correct) for family in FAMILIES for is_correct in (True, False)]
    header = [f"{family}: {'false alarms' if ok else 'misses'} in {totals[family, ok]:,}" for family, ok in columns]
    rows = [[judge, *(mistakes[(judge, *column)] for column in columns)] for judge in judges]
    print(tabulate(rows, ["Rule", *header], "github"))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(int(sys.argv[1]) if sys.argv[1:] else 770, sys.argv[2:] or RULES)
