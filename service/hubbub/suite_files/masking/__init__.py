"""Masking of a suite's secrets in everything that is stored, displayed or sent to a model."""

from hubbub.suite_files.masking.mask import (
    add_secrets,
    create_suite_masker,
    iter_secrets,
    mask_command,
    mask_persona,
    mask_server,
    mask_suite,
    mask_value,
)
from hubbub.suite_files.masking.unmask import restore_secrets

__all__ = [
    "add_secrets",
    "create_suite_masker",
    "iter_secrets",
    "mask_command",
    "mask_persona",
    "mask_server",
    "mask_suite",
    "mask_value",
    "restore_secrets",
]
