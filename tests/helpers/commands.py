"""Runs the `foothill` command in this process, in a folder of its own."""

import json
import shlex

import pytest
from typer.testing import CliRunner

from foothill.cli import app


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def _finished(line, status):
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def command(line, status=0):
    return _finished(line, status).output


def command_json(line, status=0):
    data = json.loads(_finished(f"{line} --json", status).stdout, parse_constant=pytest.fail)
    assert data["format"] == 1
    return data


def command_fails(line, *words):
    """With status 2 and one line."""
    (message,) = command(line, 2).splitlines()
    for word in words:
        assert word in message
