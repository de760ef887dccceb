import json

import pytest


@pytest.fixture
def write(tmp_path):
    """Write text, bytes, a JSON object or a list of JSON lines under a temporary folder."""

    def write(name, content):
        if isinstance(content, dict):
            content = json.dumps(content, indent=2)
        elif isinstance(content, list):
            content = "".join(json.dumps(line) + "\n" for line in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def cells():
    """The cells that have a trial, as {(model, item): (correct, trials)}."""

    def cells(data):
        frame = data[["correct", "trials"]].to_dataframe(["model", "item"]).query("trials > 0")
        return {row.Index: (row.correct, row.trials) for row in frame.itertuples()}

    return cells
