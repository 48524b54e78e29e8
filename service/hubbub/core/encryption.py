"""Encryption at rest, with a key derived from HUBBUB_SECRET_KEY."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken

from hubbub.core.errors import HubbubError
from hubbub.core.settings import Settings


def encrypt_text(settings: Settings, text: str) -> str:
    return _create_cipher(settings).encrypt(text.encode()).decode()


def decrypt_text(settings: Settings, ciphertext: str) -> str:
    try:
        return _create_cipher(settings).decrypt(ciphertext).decode()
    except InvalidToken:
        raise HubbubError(
            "stored secrets cannot be decrypted: set HUBBUB_SECRET_KEY to the key that they were encrypted with"
        ) from None


def _create_cipher(settings: Settings) -> Fernet:
    return Fernet(base64.urlsafe_b64encode(hashlib.sha256(settings.encryption_key.encode()).digest()))
