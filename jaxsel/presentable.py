"""How every result shows itself.

Results know nothing of reports. The package hands this class a `Presenter` when it is imported.
"""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Presenter(Protocol):
    """Turns any result into its forms for people and programs."""

    def text(self, result: Any) -> str: ...
    def fragment(self, result: Any) -> str: ...
    def figures(self, result: Any) -> dict[str, "Figure"]: ...
    def to_dict(self, result: Any) -> dict[str, Any]: ...
    def latex(self, result: Any) -> str: ...
    def save_figures(self, result: Any, folder: str | PathLike, kind: str) -> list[Path]: ...
    def report(self, result: Any, path: str | PathLike) -> None: ...


class Presentable:
    """Prints in a terminal and a notebook, and gives figures, JSON and an HTML page."""

    #: A call, so that reports load on first use.
    presenter: ClassVar[Callable[[], Presenter]]

    @property
    def settings(self) -> dict[str, Any]:
        """Everything needed to repeat the work."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return Presentable.presenter().text(self)

    def _repr_html_(self) -> str:
        return Presentable.presenter().fragment(self)

    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures, by name."""
        return Presentable.presenter().figures(self)

    def save_figures(self, folder: str | PathLike, kind: str = "pdf") -> list[Path]:
        """Write each figure into `folder` as ``pdf``, ``svg`` or ``png``, and give the paths."""
        return Presentable.presenter().save_figures(self, folder, kind)

    def to_latex(self) -> str:
        """The tables, as a file that compiles by itself or can be included in a manuscript."""
        return Presentable.presenter().latex(self)

    def to_dict(self) -> dict[str, Any]:
        """The whole result as plain values for JSON. A missing or infinite number is None."""
        return Presentable.presenter().to_dict(self)

    def report(self, path: str | PathLike) -> None:
        """Write one self-contained HTML page, with the figures, settings and versions."""
        Presentable.presenter().report(self, path)
