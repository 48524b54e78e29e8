"""Creates a Git repository without the `git` program."""

import hashlib
import zlib
from pathlib import Path

_CONFIG = "[user]\n\tname = hubbub\n\temail = probe@example.invalid\n"
_SIGNATURE = "hubbub <probe@example.invalid> 1700000000 +0000"


def create_git_repository(directory: Path) -> None:
    """Create a repository in `directory` whose branch `main` has one empty commit. Raises OSError.

    Without a commit, `git add --all` would fail in a repository that encloses `directory`.
    """
    git_directory = directory / ".git"
    tree_id = _write_object(git_directory, "tree", "")
    commit = f"tree {tree_id}\nauthor {_SIGNATURE}\ncommitter {_SIGNATURE}\n\nhubbub\n"
    (git_directory / "refs" / "heads").mkdir(parents=True)
    (git_directory / "refs" / "heads" / "main").write_text(f"{_write_object(git_directory, 'commit', commit)}\n")
    (git_directory / "HEAD").write_text("ref: refs/heads/main\n")
    (git_directory / "config").write_text(_CONFIG)


def _write_object(git_directory: Path, object_type: str, ascii_content: str) -> str:
    """Write a loose object, and return its id."""
    data = f"{object_type} {len(ascii_content)}\0{ascii_content}".encode()
    object_id = hashlib.sha1(data, usedforsecurity=False).hexdigest()
    path = git_directory / "objects" / object_id[:2] / object_id[2:]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(zlib.compress(data))
    return object_id
