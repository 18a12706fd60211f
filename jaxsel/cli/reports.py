"""The reports in a study's folder. One that a user wrote or edited is never replaced."""

import hashlib
from pathlib import Path

from jaxsel.errors import require
from jaxsel.files import check_outputs, write_atomically

_PAGE = b"<h2>Settings and versions</h2>"
_TOGETHER = 10  # seconds


class Reports:
    """``report.html`` is known by its contents, and the others by a list of checksums."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.expanduser()
        self._checksums = self._folder / ".reports"

    def path(self, kind: str) -> Path:
        """The report with this extension."""
        return self._folder / f"report.{kind}"

    def check(self) -> None:
        """Refuse to go on unless every report that is there is as jaxsel wrote it."""
        paths = [self.path(kind) for kind in ("html", "md", "tex")]
        check_outputs(paths)
        for path in filter(Path.exists, paths):
            require(
                self._ours(path),
                f"{path} is not as jaxsel wrote it, and would be lost. Move it, or delete it.",
            )

    def write(self, texts: dict[str, str]) -> None:
        """Write reports by extension. A crash leaves each one known, whether it is old or new."""
        new = {self.path(kind): text.encode() for kind, text in texts.items()}
        old = [path.read_bytes() for path in new if path.exists()]
        write_atomically(self._checksums, b"\n".join(map(_checksum, [*old, *new.values()])))
        for path, content in new.items():
            write_atomically(path, content)

    def _ours(self, path: Path) -> bool:
        page = self.path("html")
        if path == page:
            return _PAGE in page.read_bytes()
        if self._checksums.exists():
            return _checksum(path.read_bytes()) in self._checksums.read_bytes().split()
        # Version 0.1 kept no list, and wrote the others straight after the page.
        start = b"# " if path.suffix == ".md" else b"\\begin{table}\n\\centering\\scriptsize"
        together = page.exists() and abs(path.stat().st_mtime - page.stat().st_mtime) < _TOGETHER
        return together and path.read_bytes().startswith(start)


def _checksum(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
