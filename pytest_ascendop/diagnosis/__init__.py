"""Says where an output is wrong and why, from the inputs and the output alone.

Start at `findings.diagnose`. It has `explain` find the causes, and puts them into words. Each `of_*` module is one
family of causes, and all of them work from an `Evidence`.

A threshold here is chosen, not derived, unless its note gives a source. The note says what it guards against, and
benchmarks/diagnosis.py and benchmarks/causes.py show what a change to it does.
"""
