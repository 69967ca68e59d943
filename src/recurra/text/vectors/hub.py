"""The only code in Recurra that reaches the network: fetching a named model's files."""

import re
from pathlib import Path

from recurra.text.vectors.entries import VectorsError

_NAME = re.compile(r"\w[\w-]*/\w[\w.-]*", re.ASCII)
# `.txt` and `.vec`, but not the `.5` of `v1.5`.
_FILE_ENDING = re.compile(r"\.[A-Za-z][A-Za-z0-9]*$")


def is_model_name(source: str) -> bool:
    """Whether `source` reads as `OWNER/MODEL` and not as a mistyped path, which stays private."""
    return bool(
        _NAME.fullmatch(source)
        and not _FILE_ENDING.search(source)
        and not Path(source).parent.exists()
    )


def download(model: str, file: str) -> Path | None:
    """The cached copy of one of the model's files, or None if the model has no such file."""
    try:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise VectorsError(
            f"Downloading {model} needs huggingface_hub. "
            "In Recurra's folder, run: pip install '.[vectors]'"
        ) from None
    try:
        # The cache comes first, so that a second run is offline and reads the same revision.
        cached = try_to_load_from_cache(model, file)
        if cached is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(model, file))
    except errors.RemoteEntryNotFoundError:
        return None
    except (OSError, ValueError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        reason = str(error).strip().partition("\n")[0]
        raise VectorsError(
            f"{model} is not a file or folder, and could not be downloaded from Hugging Face "
            f"({reason}). Check the name and the connection, or give a model's folder."
        ) from None
