"""The places where an export runs."""

import json
import shutil
import subprocess

import pytest

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node on PATH")


def node(folder, script, given=None):
    """What an ES module's last expression gives, which sees `load` of bot.mjs and `given`."""
    *statements, last = script.strip().splitlines()
    lines = [
        'import load from "./bot.mjs"; import fs from "node:fs";',
        'const given = JSON.parse(fs.readFileSync(0, "utf8"));',
        *statements,
        f"console.log(JSON.stringify({last}));",
    ]
    command = ["node", "--input-type=module", "--eval", "\n".join(lines)]
    return json.loads(_run(command, json.dumps(given).encode(), folder))


def _run(command, given, folder):
    done = subprocess.run(command, input=given, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, (done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout
