"""A seeded, synthetic corpus of correct and faulty kernel outputs.

It is written in plain NumPy and shares no code with the package. The tests draw a little of it, and
benchmarks/accuracy.py and benchmarks/diagnosis.py draw a lot.
"""
