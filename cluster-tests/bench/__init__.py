"""Measures rankd beside Redis and its kin. docs/performance.md gives the method.

A suite is a module whose experiments() names its rows. The rows of a suite share a Lab, and
servers that start when the first row needs them.
"""
