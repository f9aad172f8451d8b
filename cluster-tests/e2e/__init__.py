"""Tests of real rankd processes, as their clients and operators see them."""
