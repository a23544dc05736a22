"""What the tests of sweeps share."""

import json
from pathlib import Path

SABOTEUR = "hooks.s._target_=plugins.Saboteur"


def manifests():
    found = (json.loads(file.read_text()) for file in sorted(Path("outputs").glob("*/*/run.json")))
    return sorted(found, key=lambda manifest: manifest["starts"][0]["time"])
