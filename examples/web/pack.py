"""Pack the page and the model beside it into one HTML file, which opens with no server.

recurra export booking.recurra -o examples/web/bot.wasm --int8
python examples/web/pack.py booking.html
"""

import argparse
import sys
from base64 import b64encode
from pathlib import Path

from recurra import modelfile
from recurra.errors import RecurraError

HERE = Path(__file__).parent
TYPES = {"bot.mjs": "text/javascript", "bot.wasm": "application/wasm"}


def pack(output):
    modelfile.check_replaceable(output, is_own=is_packed, kind="a packed page")
    page = (HERE / "index.html").read_text("utf-8")
    for name, kind in TYPES.items():
        if not (HERE / name).exists():
            raise RecurraError(f"First run: recurra export MODEL -o {HERE / 'bot.wasm'}")
        content = b64encode((HERE / name).read_bytes()).decode()
        page = page.replace(f'"./{name}"', f'"data:{kind};base64,{content}"')
    with modelfile.replacing(output) as stream:
        stream.write(page.encode())


def is_packed(path):
    return b'const LOADER = "data:' in path.read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output", metavar="PAGE.html")
    try:
        pack(parser.parse_args().output)
    except RecurraError as error:
        sys.exit(f"Error: {error}")
