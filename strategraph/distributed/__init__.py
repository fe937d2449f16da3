"""Running sessions on many machines, with Temporal. It needs the extra `temporal`."""

from strategraph.distributed.client import Client
from strategraph.distributed.worker import serve

__all__ = ["Client", "serve"]
