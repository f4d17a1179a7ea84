"""Find a model's files: by hub name, in a local folder, or as one ONNX file or function."""

import json
import logging
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from labelwright.core.errors import LabelwrightError, one_line
from labelwright.core.files import as_text, replacing
from labelwright.core.items import content_id, fingerprint
from labelwright.sources.model_files import Signature, script_files

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Never *.bin: those are pickles, which run code when they are loaded.
_FILE_PATTERNS = ["*.json", "*.txt", "*.jinja", "*.safetensors"]
# For a plug-in's local folder. Hub models often have them only as a second copy.
_OTHER_WEIGHTS = "*.onnx"
# A file's hash is remembered if it is this large, and too old to change again within one tick.
_SLOW_TO_HASH, _STABLE_SECONDS = 20 * 10**6, 3
_HUB_TIMEOUT_SECONDS = 15.0
_HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>[\w./-]+))?")
_OWN_FILE = re.compile(r"(?P<onnx>.+\.onnx)|(?P<script>.+\.py)(:(?P<function>\w+))?", re.I | re.S)
_PICKLES = (".pt", ".pth", ".ckpt", ".pkl")
GIVEN_PREFIX = "python:"
GIVEN_FUNCTIONS: dict[str, "Checkpoint"] = {}
"""The functions that this program gave as models, by names that start with `GIVEN_PREFIX`."""


@dataclass(frozen=True)
class Checkpoint:
    """A model's files on this machine."""

    name: str
    """As the user gave it."""
    folder: Path
    revision: str
    """The hub's commit, or a hash of a local folder's files."""
    config: dict[str, Any]
    files: tuple[str, ...] = ()
    """Of an ONNX file or a script: that file, then the others in `folder` that it needs."""
    function: Callable[..., Any] | None = None
    """The model itself, if it was given from Python."""

    @property
    def is_own(self) -> bool:
        """Whether it is a user's ONNX file or function, and not a folder with a config.json."""
        return bool(self.files or self.function)

    def contents(self) -> dict[str, bytes]:
        """Its files by their names in `folder`, for another machine."""
        own = self.files if self.is_own else [one.name for one in model_files_in(self.folder)]
        return {name: (self.folder / name).read_bytes() for name in own}

    @property
    def model_type(self) -> str:
        """The `model_type` in its config.json, which chooses the plug-in that opens it."""
        return str(self.config.get("model_type", ""))

    @property
    def from_hub(self) -> bool:
        """Whether it is a hub model.

        The hub's cache names each snapshot's folder after its commit.
        """
        return self.folder.name == self.revision

    def read_json(self, file_name: str) -> dict[str, Any]:
        """The content of one of its JSON files."""
        return _read_json(self.folder / file_name)

    def image_settings(self) -> dict[str, Any]:
        """The settings of its image processor."""
        if (self.folder / "processor_config.json").is_file() and (
            nested := self.read_json("processor_config.json").get("image_processor")
        ):
            return dict(nested)
        return self.read_json("preprocessor_config.json")


def locate(model: str, base: Path = Path()) -> Checkpoint:
    """The checkpoint of a folder, a user's own model, or a hub name with an optional `@revision`.

    A relative folder starts at `base`. A hub model that is already on this machine is used without
    asking the hub.
    """
    if is_own_model(model) and not (base / model).is_dir():
        return _own(model, base)
    place = _place(model, base)
    folder = place if isinstance(place, Path) else _snapshot(*place)
    _require_weights(model, folder)
    if isinstance(place, Path):
        revision = fingerprint([(file.name, _hash_of(file)) for file in model_files_in(folder)])
    else:
        revision = folder.name
    return Checkpoint(model, folder, revision, _read_json(folder / "config.json"))


def read_config(model: str, base: Path = Path()) -> dict[str, Any]:
    """A model's config.json. Of a hub model, no other file is downloaded."""
    if is_own_model(model):
        return {}
    place = _place(model, base)
    if isinstance(place, Path):
        return _read_json(place / "config.json")
    from huggingface_hub import hf_hub_download

    repo, revision = place
    if (file := _cached_config(repo, revision)) is None:
        with _asking_hub(repo, revision):
            file = Path(hf_hub_download(repo, "config.json", revision=revision))
    return _read_json(file)


def is_downloaded(model: str, base: Path = Path()) -> bool:
    """Whether a model's weights are on this machine. The hub is not asked."""
    place = _place(model, base)
    config = place / "config.json" if isinstance(place, Path) else _cached_config(*place)
    return config is not None and _has_weights(config.parent)


def is_own_model(model: str) -> bool:
    """Whether a name is that of an ONNX file or of a Python function."""
    return model.startswith(GIVEN_PREFIX) or own_file(model) is not None


def own_file(model: str) -> Path | None:
    """The file in a name such as `best.onnx` or `model.py:detect`."""
    match = _OWN_FILE.fullmatch(model)
    if not match:
        return None
    return Path(os.path.expanduser(match["onnx"] or match["script"]))  # noqa: PTH111


def _own(model: str, base: Path) -> Checkpoint:
    """Its revision covers every file that it reads, by content alone."""
    if model in GIVEN_FUNCTIONS:
        return GIVEN_FUNCTIONS[model]
    if not (named := own_file(model)):
        raise LabelwrightError(
            f"Model {model} is a function that another Python program gave. Give it again from "
            "Python, or as FILE.py:FUNCTION, or choose another model."
        )
    if not (file := (base / named).absolute()).is_file():
        raise LabelwrightError(f"Model file {named} does not exist. Check the path.")
    config: dict[str, Any]
    if file.suffix.lower() == ".py":
        if model.lower().endswith(".py"):
            raise LabelwrightError(f"Say which function finds the boxes, as in {model}:detect.")
        config, needed = {"function": model.rpartition(":")[2]}, script_files(file)
        hashes = [config["function"], *map(_hash_of, needed)]
    else:
        signature = _signature(file, own_hash := _hash_of(file))
        settings, weights = signature.settings_files(file), signature.weight_files
        config = {"signature": signature, **{one.name: _read_json(one) for one in settings}}
        needed = [file, *(file.parent / name for name in weights)]
        if lost := [one for one in needed if not one.is_file()]:
            raise LabelwrightError(f"{model} keeps its weights in {lost[0]}. Put that file back.")
        hashes = [own_hash, *map(_hash_of, [*needed[1:], *settings])]
    within = (one.relative_to(file.parent) for one in needed if one.is_relative_to(file.parent))
    files = tuple(one.as_posix() for one in within if ".." not in one.parts)
    return Checkpoint(model, file.parent, fingerprint(hashes), config, files)


@lru_cache(maxsize=8)
def _signature(file: Path, content: str) -> Signature:
    """Read once for each `content`, as that means parsing all of the weights."""
    return Signature.read(file)


def _place(model: str, base: Path) -> Path | tuple[str, str | None]:
    """A model's folder, or its repository and revision on the hub."""
    folder = base / os.path.expanduser(model)  # noqa: PTH111 (Path's raises for an unknown user)
    if folder.is_dir():
        return folder
    if model.lower().endswith(_PICKLES):
        raise LabelwrightError(
            f"{model} is a pickle, which can run any code, so it is never loaded. If Ultralytics "
            f"trained it, convert it with `yolo export model={shlex.quote(model)} format=onnx`, "
            "and give the .onnx file."
        )
    if match := _HUB_NAME.fullmatch(model):
        return match["repo"], match["revision"]
    raise LabelwrightError(
        f"Model {model!r} is neither a folder nor a hub name such as owner/model. Give one of "
        "those, an .onnx file, or FILE.py:FUNCTION."
    )


def _cached_config(repo: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    with suppress(HFValidationError):
        if isinstance(file := try_to_load_from_cache(repo, "config.json", revision=revision), str):
            return Path(file)
    return None


def model_files_in(folder: Path) -> list[Path]:
    """The files in a folder that are part of a model: its settings and weights."""
    patterns = (*_FILE_PATTERNS, _OTHER_WEIGHTS)
    return sorted(file for pattern in patterns for file in folder.glob(pattern))


def _hash_of(file: Path) -> str:
    """Its `content_id`. The time of a file's last change is one that no copy can set back."""
    status = file.stat()
    if status.st_size < _SLOW_TO_HASH or time.time() - status.st_ctime < _STABLE_SECONDS:
        return content_id(file)
    from platformdirs import user_cache_path

    state = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = user_cache_path("labelwright") / "hashes" / fingerprint(as_text(file.resolve()), state)
    with suppress(OSError):
        return note.read_text()
    found = content_id(file)
    with suppress(OSError), replacing(note) as draft:
        draft.write_text(found)
    return found


def _snapshot(repo: str, revision: str | None) -> Path:
    from huggingface_hub import get_cached_repo_tree, snapshot_download
    from huggingface_hub.errors import CachedRepoTreeNotFoundError, HFValidationError

    def download(*, offline: bool) -> Path:
        return Path(
            snapshot_download(
                repo,
                revision=revision,
                allow_patterns=_FILE_PATTERNS,
                ignore_patterns="*/*",
                local_files_only=offline,
            )
        )

    cached = None
    with suppress(OSError, CachedRepoTreeNotFoundError, HFValidationError):
        cached = download(offline=True)
        # The hub library vouches for a folder only if it has the list of files. Without that,
        # another program may have fetched the weights and not the tokenizer.
        get_cached_repo_tree(repo, revision=revision)
        return cached
    try:
        with _asking_hub(repo, revision):
            return download(offline=False)
    except LabelwrightError:
        if cached and _has_weights(cached):
            return cached
        raise


@contextmanager
def _asking_hub(repo: str, revision: str | None) -> Iterator[None]:
    """A block that downloads, in which any failure becomes an error that says what to do."""
    from huggingface_hub import HfApi

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        # A download's own first request has no time limit.
        HfApi().model_info(repo, revision=revision, timeout=_HUB_TIMEOUT_SECONDS)
        yield
    except Exception as error:  # The hub, its HTTP client and the disk each have their own.
        raise LabelwrightError(_why_not_fetched(repo, revision, error)) from error


def _why_not_fetched(repo: str, revision: str | None, error: Exception) -> str:
    from huggingface_hub import errors

    match error:
        case errors.GatedRepoError():
            return (
                f"Model {repo} is gated. Ask for access at huggingface.co/{repo}, "
                "then run `hf auth login`."
            )
        case errors.RepositoryNotFoundError():
            return (
                f"Model {repo} is neither a folder nor on the hub. Check the name, or run "
                "`hf auth login` if it is private."
            )
        case errors.RevisionNotFoundError():
            return f"Model {repo} has no revision {revision!r}. Give a branch, tag or commit."
        case errors.OfflineModeIsEnabled():
            return (
                f"Model {repo} is not downloaded in full, and HF_HUB_OFFLINE is set. Unset it, "
                "or give a local folder in its place."
            )
    return (
        f"Cannot fetch model {repo} ({one_line(error).rstrip('.:')}). Check the name and the "
        "connection, or give a local folder in its place."
    )


def _has_weights(folder: Path) -> bool:
    weights = [*folder.glob("*.safetensors"), *folder.glob(_OTHER_WEIGHTS)]
    return (folder / "config.json").is_file() and bool(weights)


def _require_weights(model: str, folder: Path) -> None:
    if not _has_weights(folder):
        raise LabelwrightError(
            f"Model {model} needs a config.json and *.safetensors weights, as "
            "`save_pretrained` writes them. Pickled weights are never loaded."
        )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise LabelwrightError(
            f"{path}: {one_line(error)}. Save or download the model again."
        ) from error
