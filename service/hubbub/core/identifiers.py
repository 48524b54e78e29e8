"""Random ids, fingerprints and hashes of secrets."""

import hashlib
import secrets


def compute_fingerprint(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:16]


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def generate_id() -> str:
    return secrets.token_hex(8)
