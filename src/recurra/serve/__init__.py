"""An HTTP server for slot and language models. It needs the `serve` extra, and no PyTorch."""

from recurra.errors import needing

with needing("serve", "Serving"):
    from recurra.serve.app import Options, create_app
    from recurra.serve.server import run

__all__ = ["Options", "create_app", "run"]
