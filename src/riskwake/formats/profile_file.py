"""A profile on disk: a folder with profile.json and any safetensors files that it names."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from riskwake.formats.documents import read_documents
from riskwake.model.base import explain
from riskwake.model.errors import InputError
from riskwake.model.profile import Profile, digest

VERSION = 2
INDEX = "profile.json"


def save_profile(profile: Profile, folder: Path) -> None:
    """Replaces the profile in the folder. The index moves last, so a crash leaves the old one."""
    profile = profile.sealed()  # one from an older release has gained fields since its id was made
    index = {
        "format": "riskwake-profile",
        "version": profile.risk.version,
        "id": profile.id,
        "weights": sorted(profile.weights),
        "profile": profile.model_dump(mode="json", exclude={"id"}),
    }
    files = {_weights_file(profile.id, name): data for name, data in profile.weights.items()}
    files[INDEX] = (json.dumps(index, separators=(",", ":")) + "\n").encode()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            for name, data in files.items():
                Path(scratch, name).write_bytes(data)
                Path(scratch, name).replace(folder / name)
        for old in folder.glob("riskwake-*.safetensors"):
            if old.name not in files:
                old.unlink()
    except FileExistsError:
        raise InputError(f"{folder}: is a file, and a profile is a folder") from None
    except OSError as error:
        raise InputError(f"{folder}: cannot write the profile: {error.strerror}") from None


def load_profile(path: Path) -> Profile:
    """Reads a profile from its folder, or from the profile.json in it."""
    file = path / INDEX if path.is_dir() else path
    if not file.exists():
        raise InputError(f"{path}: no profile is there; `riskwake fit --out` makes one")
    try:
        index = next(read_documents(file), (None, None))[1]
    except InputError as error:
        raise InputError(f"the profile is damaged: {error}") from None
    if not isinstance(index, dict) or index.get("format") != "riskwake-profile":
        raise InputError(f"{path}: is not a riskwake profile, or is damaged")
    if isinstance(version := index.get("version"), int) and version > VERSION:
        raise InputError(
            f"{path}: profile version {version} is newer than this riskwake; upgrade it"
        )
    try:
        return _decode(index, file.parent).stored_as(version)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except ValidationError as error:
        raise InputError(f"{path}: the profile is damaged: {explain(error)}") from None
    except (KeyError, TypeError, ValueError, OSError) as error:
        raise InputError(f"{path}: the profile is damaged: {error}") from None


def _decode(index: dict[str, Any], folder: Path) -> Profile:
    weights = {
        name: _weights(folder / _weights_file(index["id"], name)) for name in index["weights"]
    }
    intact = digest(index["profile"], weights) == index["id"]
    try:
        profile = Profile.model_validate(
            {**index["profile"], "id": index["id"], "weights": weights}
        )
    except ValidationError as error:
        if intact:
            raise InputError(f"the profile needs a newer riskwake: {explain(error)}") from None
        raise
    if not intact:
        # Some tools that reformat JSON write 1.0 as 1, which the fields' types put right.
        retyped = profile.model_dump(mode="json", exclude={"id"}, exclude_unset=True)
        if digest(retyped, weights) != index["id"]:
            raise ValueError("its contents do not match its id")
    return profile


def _weights(file: Path) -> bytes:
    if not file.exists():
        raise ValueError(f"{file.name} is missing from its folder")
    if (data := file.read_bytes()).startswith(b"version https://git-lfs"):
        raise ValueError(f"{file.name} is only a pointer; run `git lfs pull`")
    return data


def _weights_file(profile_id: str | None, name: str) -> str:
    file = f"riskwake-{profile_id}-{name}.safetensors"
    if not re.fullmatch(r"[\w.-]+", file):
        raise ValueError(f"{name!r} is not a name for weights")
    return file
