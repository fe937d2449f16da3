"""The program that runs llama.cpp's server. It is run by path and imports nothing of strategraph.

It reads one line of settings, writes one line with its address, and lives until its input closes,
which happens however the parent ends.
"""

import json
import os
import sys
import threading
from typing import Any


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    # Keep the pipe for the address alone: anything that llama.cpp prints goes to the log.
    reply = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watcher = threading.Thread(target=_exit_with_parent, daemon=True)
    watcher.start()
    sys.path[:] = settings["python_path"]
    server = _start(settings)
    print(server.listening_address, file=reply, flush=True)
    watcher.join()


def _exit_with_parent() -> None:
    while os.read(0, 1):
        pass
    # An orderly stop would wait for the request in progress, and there is nothing to save.
    os._exit(0)


def _start(settings: dict[str, Any]) -> Any:
    # Threads that spin while they wait make replies ten times slower once anything else wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [settings["api_key"]]
    params.ui = False
    params.endpoint_slots = False
    params.verbosity = 1  # Errors only.
    params.n_ctx = settings["context_window"]
    # More slots would divide the window between them. Concurrent requests queue instead.
    params.n_parallel = 1
    # By default, up to 8 GiB of earlier prompts are kept.
    params.cache_ram_mib = 1024
    params.use_jinja = True
    if settings["chat_template"]:
        params.chat_template = settings["chat_template"]
    return xllamacpp.Server(params)


if __name__ == "__main__":
    main()
