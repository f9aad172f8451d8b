"""Random commands for rankd and a real Redis, and the rules by which their replies must agree."""
