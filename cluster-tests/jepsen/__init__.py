"""Fault runs on real processes, after the manner of Jepsen.

A run starts a system, and has clients on every node perform a workload while faults come and go.
It then heals everything, reads the final state, and has rankd-check judge the recorded history.
Workloads (workloads.py), faults (faults.py) and targets (run.py) are tables of small units.
"""
