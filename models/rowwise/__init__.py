"""Compiles PyTorch code in which each row of a batch is computed alone, as a task's terms are.

The code is traced into a graph of one row's scalars. That becomes one C++ loop, which takes as
many rows at once as a vector register holds, and any number of steps without a return to Python.
"""
