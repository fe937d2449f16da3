"""From what follows "local/" in a model's name to a GGUF file on disk."""

import os
import re
from pathlib import Path

from strategraph.errors import ModelError
from strategraph.llm.local.cache import cached

_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:/(?P<file>.+\.gguf))?", re.ASCII | re.IGNORECASE)


def model_file(source: str) -> Path:
    """Return the GGUF file for `source`, downloading and converting it first if need be."""
    path = Path(os.path.expanduser(source))
    hub_name = _HUB_NAME.fullmatch(source)
    try:
        if path.is_file():
            return path.resolve()
        if source and path.is_dir() and (not hub_name or (path / "config.json").exists()):
            return _from_folder(path.resolve())
        # In "a/b/x.gguf" or "a/x.gguf", a file that is missing from a folder is not a name on the hub.
        if hub_name and not (path.parent.is_dir() if hub_name["file"] else path.suffix.lower() == ".gguf"):
            return _from_hub(hub_name["repo"], hub_name["file"])
    except OSError as error:
        raise ModelError(f"Cannot read {path} ({error.strerror}): check the path and its permissions.") from error
    raise ModelError(
        f"There is no model at {source!r}: after local/, give the path of a .gguf file or of a folder of "
        "safetensors, or a hub repository as owner/repo or owner/repo/file.gguf."
    )


def _from_folder(folder: Path) -> Path:
    def build(target: Path, _scratch: Path) -> None:
        from strategraph.llm.local.convert import convert

        convert(folder, target / "model.gguf", str(folder))

    if not any(folder.glob("*.safetensors")):
        raise ModelError(f"{folder} holds no .safetensors file: name a folder that does, or a .gguf file.")
    inputs = sorted(file for file in folder.iterdir() if file.suffix in {".json", ".jinja", ".safetensors"})
    # Changed weights must not be served from an old conversion.
    version = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in inputs]
    return cached(folder.name, build, identity=f"{folder}{version}")


def _from_hub(repo: str, file: str | None) -> Path:
    def build(target: Path, scratch: Path) -> None:
        from strategraph.llm.local.hub import fetch

        fetch(repo, file, target, scratch)

    name = f"{repo}/{file}" if file else repo
    return cached(name, build, identity=name)
