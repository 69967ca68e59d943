"""The places where an exported model runs. Each answers (text, asked) pairs as JSON values."""

import json
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from ctypes import CDLL
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from recurra.export.native.model import ModelJob

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs node on PATH")
needs_qemu = pytest.mark.skipif(not shutil.which("qemu-aarch64"), reason="needs qemu-aarch64")

AWKWARD = [
    *("", " ", "\t\r\n", "\0", "?!", "…", "\ufeff", "\ufffd", "\U0010ffff", "\u0301", "\u200d"),
    "leave\0Taipei on\x1b[0m Friday\x7f",
    "fly to \"Oslo\" \\ from 'Bern' </script> \u2028\u2029",
    "\ufeffleave\u00a0Taipei\u3000on\u2009Friday\u200b",
    "👩‍👩‍👧‍👦 to 🇯🇵🇹🇼🇺 Tokyo 👍🏽 from Paris ✈️ 1️⃣",
    "from Zu\u0308rich to Zürich, São Paulo or Sa\u0303o Paulo",
    "ＦＬＹ ＴＯ Ｔａｉｐｅｉ ｏｎ Ｎｏｖｅｍｂｅｒ ２ｎｄ",
    "İSTANBUL to Straße, ẞ, ǅ, ΟΔΥΣΣΕΥΣ, ﬂy on the ﬁrst",
    "𝐟𝐥𝐲 to 𝓞𝓼𝓵𝓸 ㍿ ﷺ ½ ² Ⅻ ㎞ ℃",
    "to Pa\u00adris from Lon\u200cdon, Z\u0337\u0321\u035ba\u0334\u0328lgo",
    "من القاهرة إلى دبي \u202eto Oslo\u202c ٣ מחר",
    "दिल्ली से मुंबई ३ ตั๋วไปเชียงใหม่",
    "서울에서 \u1107\u116e\u1109\u1161\u11ab까지 ﾄｳｷｮｳﾍﾞ コーヒー",
    "I don’t want to go to Boston — make it Denver",
    "to Denver, not to Boston",
    "don't cancel my ticket",
    "mail ana@example.com or call +886 912-345-678 about C# and 50%",
    "從廣州到瀋陽，１１月２日出發。",
    "不去上海了，去杭州",
    "不要退票",
    "𠮷野家到\uf9dc德\U000e0100，电话一三八零零一三八零零零",
    "a" * 300,
    "to Oslo " * 100,
    "去北京" * 100,
]


def node(folder, script, given=None, loader="./bot.mjs"):
    """What an ES module's last expression gives, which sees `load`, `fs` and `given`."""
    *statements, last = script.strip().splitlines()
    lines = [
        f'import load from "{loader}";' if loader else "",
        'import fs from "node:fs";',
        'const given = JSON.parse(fs.readFileSync(0, "utf8"));',
        *statements,
        f"console.log(JSON.stringify({last}));",
    ]
    command = ["node", "--input-type=module", "--eval", "\n".join(lines)]
    return json.loads(_run(command, json.dumps(given).encode(), folder))


def in_node(folder, requests):
    return node(folder, f"({ModelJob.node_probe})(await load(), given)", requests)


def in_browser(page, folder, requests):
    script = f"""async (given) => {{
        const model = await (await import("./bot.mjs")).default();
        return JSON.stringify(({ModelJob.node_probe})(model, JSON.parse(given)));
    }}"""
    with served(folder) as address:
        page.goto(address)
        return json.loads(page.evaluate(script, json.dumps(requests)))


def in_library(folder, requests):
    return ModelJob.library_probe(CDLL(folder / "libbot.so"), "bot", requests)


def under_qemu(folder, requests):
    """With libbot.a for aarch64, on a processor that has none of the later extensions."""
    zig, source = [sys.executable, "-m", "ziglang"], Path(__file__).with_name("answering.c")
    options = ["--target=aarch64-linux-gnu", "-ffreestanding", "-fno-stack-protector", "-I."]
    _run(
        [*zig, "clang", *options, "-nostdinc", "-isystem", _zig_headers(), "-c", source],
        b"",
        folder,
    )
    _run([*zig, "ld.lld", "answering.o", "libbot.a", "-o", "answering"], b"", folder)
    given = b"".join(
        bytes([len(asked)])
        + "".join(f"{name}\0" for name in asked).encode()
        + len(text.encode()).to_bytes(4)
        + text.encode()
        for text, asked in requests
    )
    printed = _run(["qemu-aarch64", "-cpu", "cortex-a53", "answering"], given, folder)
    return list(map(json.loads, printed.splitlines()))


@contextmanager
def served(folder):
    """The address of a static server, which sends .wasm under the wrong type as many do."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


class _Files(SimpleHTTPRequestHandler):
    def guess_type(self, path):
        types = {".mjs": "text/javascript", ".html": "text/html"}
        return types.get(Path(path).suffix, "text/plain")

    def log_message(self, *arguments):
        pass


def _zig_headers():
    import ziglang

    return Path(ziglang.__file__).parent / "lib" / "include"


def _run(command, given, folder):
    done = subprocess.run(command, input=given, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, (done.returncode, done.stderr.decode(errors="replace"))
    return done.stdout
