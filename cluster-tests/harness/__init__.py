"""Runs real rankd processes on loopback, loads them, and does them harm.

A Sandbox owns everything that one test starts, and fails the test if a process crashed. A Cluster
is Nodes in a sandbox, with a PeerNetwork between them if a test needs to cut links. Clients and
Writers talk to them, and never send a command twice.
"""
