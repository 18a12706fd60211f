"""The options that say where a result goes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from jaxsel.cli.options import panel
from jaxsel.files import check_outputs, to_csv, write_atomically

_output = panel("Output")


@dataclass
class OutputOptions:
    """Where a result goes."""

    json: Annotated[bool, _output("Print the whole result as JSON.", "--json")] = False
    report: Annotated[Path | None, _output("Write a self-contained HTML page.")] = None
    csv: Annotated[Path | None, _output("Write the main table as CSV.")] = None

    def check(self, source: str, folder: Path | None = None) -> None:
        """Refuse, before any work, outputs that would overwrite the input or each other.

        `folder` is where the command will store a study.
        """
        check_outputs([self.report, self.csv], [source])
        if folder is not None:
            from jaxsel.study.store import Store

            Store(folder).check_beside([self.report, self.csv])

    def show(self, result: Any, table: str = "table") -> None:
        """Print, then write the files. `table` names the main one."""
        import json

        print(json.dumps(result.to_dict(), allow_nan=False) if self.json else result)
        if self.csv:
            write_atomically(self.csv, to_csv(getattr(result, table)))
        if self.report:
            result.report(self.report)
