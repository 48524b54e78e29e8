import json

import pytest


@pytest.fixture
def saved_config(tmp_path):
    """Returns a function that writes `content` (a string, or data as JSON) to `relative_path` under `tmp_path`."""

    def save_config(relative_path, content):
        path = tmp_path / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return path

    return save_config
