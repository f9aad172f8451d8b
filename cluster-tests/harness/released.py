"""The previous release, which `make released` builds."""

import os
from pathlib import Path


def released_binary() -> Path:
    path = Path(os.environ.get("RELEASED_RANKD",
                               Path(__file__).parents[2] / "build" / "released" / "rankd"))
    assert path.exists(), f"found no {path}: run 'make released'"
    return path.resolve()
