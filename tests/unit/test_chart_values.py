import re

import yaml
from unit.everything import chart_values

# The chart's templates read these, though its values.yaml leaves them out.
ONLY_IN_TEMPLATES = {("dcgm", "imagePullSecrets"), ("dcgmExporter", "imagePullSecrets")}


def unknown(ours, theirs, path=()):
    """An empty or missing map upstream takes any keys."""
    for key, value in ours.items() if isinstance(ours, dict) and theirs else ():
        yield from unknown(value, theirs[key], (*path, key)) if key in theirs else [(*path, key)]


def test_every_chart_value_that_we_set_exists_upstream(shared):
    for name, ours in chart_values():
        text = (shared / f"upstream/values/{name}.yaml").read_text()
        for path in set(unknown(ours, yaml.safe_load(text))) - ONLY_IN_TEMPLATES:
            # Charts show optional values as comments. KMM's are in its subchart, whose values are not at hand.
            assert re.search(rf"^\s*#\s*{path[-1]}:", text, re.MULTILINE) or path[0] == "kmm", (name, path)
