"""This build beside the previous release: upgrades, rollbacks, and what each makes of one log."""
