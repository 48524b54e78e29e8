"""Resolves the source of an incremental run, and reads and writes reply cache files."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from hubbub.core.errors import InvalidInputError
from hubbub.core.files import read_binary_file
from hubbub.runs.reply_cache import MAX_CACHE_BYTES
from hubbub_sdk.backends.base import ReplyCacheFile, RunHandle, is_file_reference, split_reference


@dataclass(frozen=True)
class IncrementalOptions:
    source: str | None = None
    """A run, `latest`, or the path of a reply cache file."""
    cache_path: Path | None = None
    """A file that is the source if it exists and `source` is None, and that receives the new run's replies."""

    def load_source(self, project: str) -> str | ReplyCacheFile | None:
        if self.source is None:
            return _read_cache_file(self.cache_path) if self.cache_path and self.cache_path.exists() else None
        if is_file_reference(self.source):
            return _read_cache_file(Path(self.source))
        source_project, run = split_reference(self.source)
        if source_project not in (None, project):
            raise InvalidInputError(f"run {self.source} is not in the suite's project, {project}")
        return run

    def save_cache(self, run: RunHandle) -> None:
        """Replace the file atomically. A stopped or partial run has fewer replies, so it replaces no existing file."""
        if (path := self.cache_path) is None:
            return
        state = run.get_progress().run
        if (state.stop or state.selection) and path.exists():
            return
        data = run.export_reply_cache()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent, prefix=path.name, delete=False) as file:
                file.write(data)
            Path(file.name).replace(path)
        except OSError as error:
            raise InvalidInputError(f"cannot write {path}: {error.strerror}") from error


def _read_cache_file(path: Path) -> ReplyCacheFile:
    return ReplyCacheFile(str(path), read_binary_file(path, MAX_CACHE_BYTES))
