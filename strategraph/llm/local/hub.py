"""Downloading a model from the Hugging Face hub."""

import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import HfApi, errors, hf_hub_download

from strategraph.errors import ModelError
from strategraph.llm.local.convert import DESCRIPTION_FILES, ProgressBar, convert, describe

_PREFERRED = ("q4_k_m", "q8_0", "q5_k_m", "q6_k", "q4_0")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def fetch(repo: str, file: str | None, target: Path, scratch: Path) -> None:
    """Put the model into `target` as GGUF, downloading into `scratch`."""
    with _explained(repo):
        names = HfApi().list_repo_files(repo)
    # The hub's client cannot remove these when its process is killed.
    for leftover in scratch.rglob("*.incomplete"):
        leftover.unlink()
    if parts := _choose_gguf(repo, names, file):
        print(f"Downloading {repo} (once; it is kept in {target.parent})", file=sys.stderr)
        for path in _download(repo, parts, scratch):
            path.rename(target / path.name)
        return
    weights = [name for name in names if re.fullmatch(r"model[^/]*\.safetensors", name)]
    if not weights:
        raise ModelError(f"{repo} holds neither GGUF nor safetensors weights: choose a repository that does.")
    try:
        _download(repo, [name for name in names if name in DESCRIPTION_FILES], scratch, quiet=True)
        # Refuse an unsupported model before its gigabytes are downloaded.
        describe(scratch, repo)
    except ModelError:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    print(f"Downloading {repo} (once; it is kept in {target.parent})", file=sys.stderr)
    _download(repo, weights, scratch)
    try:
        convert(scratch, target / "model.gguf", repo)
    except ModelError:
        # Keeping damaged weights would make every later attempt fail too.
        shutil.rmtree(scratch, ignore_errors=True)
        raise


def _choose_gguf(repo: str, names: Sequence[str], wanted: str | None) -> list[str]:
    """Return the files of one GGUF model among `names`: several if it is split, none if there is none."""
    # An mmproj file is a vision encoder, not a model.
    models = sorted(name for name in names if name.lower().endswith(".gguf") and "mmproj" not in name.lower())
    if wanted is None:
        wanted = next((name for kind in _PREFERRED for name in models if kind in name.lower()), None)
    elif wanted not in models:
        remedy = f"choose one of {', '.join(models)}" if models else f"try local/{repo} without a file name"
        raise ModelError(f"{repo} has no model file {wanted}: {remedy}.")
    if not models:
        return []
    whole = _PART.sub("", wanted or models[0])
    return [name for name in models if _PART.sub("", name) == whole]


class _HiddenBar(ProgressBar):
    hidden = True


def _download(repo: str, names: Sequence[str], folder: Path, quiet: bool = False) -> list[Path]:
    with _explained(repo):
        bar = _HiddenBar if quiet else ProgressBar
        return [Path(hf_hub_download(repo, name, local_dir=folder, tqdm_class=bar)) for name in names]


@contextmanager
def _explained(repo: str) -> Iterator[None]:
    try:
        yield
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise _not_available(repo) from error
    except Exception as error:
        # The client's network errors share no base class. Only an errno marks a failure of the disk.
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
            raise
        if isinstance(error, errors.HfHubHTTPError) and error.response.status_code in {401, 403, 404}:
            raise _not_available(repo) from error
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ModelError(
            f"Cannot download {repo} ({reason}): check the network connection and try again, "
            "or name a .gguf file that you already have."
        ) from error


def _not_available(repo: str) -> ModelError:
    return ModelError(
        f"The hub has no repository {repo} that you can read: check the name, "
        "and set HF_TOKEN if it is private or gated."
    )
