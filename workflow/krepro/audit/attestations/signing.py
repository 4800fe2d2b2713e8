"""Sign and verify DSSE envelopes, with Ed25519, ECDSA P-256 or RSA keys in PEM files."""

import copy
from pathlib import Path
from typing import Any

from krepro.common import Json
from krepro.errors import FormatError, KreproError
from krepro.formats import json_text

PAYLOAD_TYPE = "application/vnd.in-toto+json"
_KINDS = "Ed25519, ECDSA P-256 or RSA"


def load_signer(path: Path) -> Any:
    """Return a securesystemslib signer for the private key in a PEM file."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_private_key
    from securesystemslib.signer import CryptoSigner

    try:
        return CryptoSigner(load_pem_private_key(path.read_bytes(), password=None))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise KreproError(
            f"{path}: is not a private key in PEM without a passphrase, of {_KINDS}; "
            "make one with `openssl genpkey -algorithm ed25519 -out key.pem`"
        ) from None


def load_public_key(path: Path) -> Any:
    """Return the public key in a PEM file, as a securesystemslib key."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.serialization import load_pem_public_key
    from securesystemslib.signer import SSlibKey

    try:
        return SSlibKey.from_crypto(load_pem_public_key(path.read_bytes()))
    except (ValueError, UnsupportedAlgorithm):
        raise KreproError(
            f"{path}: is not a public key in PEM, of {_KINDS}; "
            "make one with `openssl pkey -in key.pem -pubout`"
        ) from None


def sign(statement: Json, signer: Any) -> Json:
    """Return a DSSE envelope that contains the statement and its signature."""
    from securesystemslib.dsse import Envelope

    envelope = Envelope(json_text.compact(statement), PAYLOAD_TYPE, {})
    envelope.sign(signer)
    document: Json = envelope.to_dict()
    return document


def open_envelope(document: Json, key: Any) -> Json:
    """Return the statement in a DSSE envelope, and verify its signature unless `key` is None."""
    return json_text.read_object(read_payload(document, key))


def read_payload(document: Json, key: Any) -> bytes:
    """Return the unparsed statement in a DSSE envelope, verified unless `key` is None."""
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import VerificationError

    try:
        envelope = Envelope.from_dict(copy.deepcopy(document))  # It changes its argument.
    except (KeyError, ValueError, TypeError, AttributeError):
        raise FormatError("is not a signed DSSE envelope") from None
    if envelope.payload_type != PAYLOAD_TYPE:
        raise FormatError("holds no in-toto statement")
    try:
        if key is not None:
            envelope.verify([key], threshold=1)
    except VerificationError:
        raise FormatError("has no valid signature of the given key") from None
    return bytes(envelope.payload)
