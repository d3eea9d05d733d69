"""A profile as one JSON document, for the store and for the wire.

Its id is taken on trust: one from an older release is a digest of fewer fields than it has now.
"""

import base64
import json

from riskwake.model.errors import InputError
from riskwake.model.profile import Profile

VERSION = 2


def pack(profile: Profile) -> bytes:
    bundle = {
        "version": profile.risk.version,
        "id": profile.id,
        "profile": profile.model_dump(mode="json", exclude={"id"}),
        "weights": {name: base64.b64encode(b).decode() for name, b in profile.weights.items()},
    }
    return json.dumps(bundle, separators=(",", ":")).encode()


def unpack(data: bytes) -> Profile:
    try:
        bundle = json.loads(data)
        if bundle["version"] > VERSION:
            raise ValueError("it is newer than this riskwake; upgrade it")
        weights = {name: base64.b64decode(text) for name, text in bundle["weights"].items()}
        fields = {**bundle["profile"], "id": bundle["id"], "weights": weights}
        return Profile.model_validate(fields).stored_as(bundle["version"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"a stored profile cannot be read: {error}") from None
