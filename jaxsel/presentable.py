"""How every result shows itself. The work is in `jaxsel.report`, which loads on first use."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from jaxsel.files import refuse_overwriting, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presentable:
    """Prints in a terminal and a notebook, and gives figures, JSON and an HTML page."""

    @property
    def settings(self) -> dict[str, Any]:
        """Everything needed to repeat the work."""
        raise NotImplementedError

    def __repr__(self) -> str:
        from jaxsel.report import document, text

        return text.render(document.of(self))

    def _repr_html_(self) -> str:
        from jaxsel.report import document, page

        return page.fragment(document.of(self))

    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by name."""
        from jaxsel.report import figures

        return figures.of(self)

    def to_dict(self) -> dict[str, Any]:
        """The whole result as plain values for JSON. A missing or infinite number is None."""
        from jaxsel.report import export

        return export.to_dict(self)

    def report(self, path: str | PathLike) -> None:
        """Write one self-contained HTML page, with the figures, settings and versions."""
        from jaxsel.report import document, page

        refuse_overwriting(path, self.settings.get("data"))
        html = page.render(document.of(self, complete=True), self.figures(), self.settings)
        write_atomically(path, html.encode())
