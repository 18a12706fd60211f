"""The options that say where a result goes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from jaxsel.cli.options import panel
from jaxsel.errors import require

_output = panel("Output")


@dataclass
class OutputOptions:
    """Where a result goes."""

    json: Annotated[bool, _output("Print the whole result as JSON.", "--json")] = False
    report: Annotated[Path | None, _output("Write a self-contained HTML page.")] = None
    csv: Annotated[Path | None, _output("Write the main table as CSV.")] = None

    def check(self, source: str) -> None:
        """Refuse, before any work, outputs that would overwrite the input or each other."""
        from jaxsel.files import refuse_overwriting

        for path in (self.report, self.csv):
            refuse_overwriting(path, source)
        same = self.report and self.csv and self.report.resolve() == self.csv.resolve()
        require(not same, "--report and --csv name the same file.")

    def show(self, result: Any) -> None:
        """Print, then write the files."""
        import json

        from jaxsel.files import write_atomically
        from jaxsel.report.export import to_csv

        print(json.dumps(result.to_dict(), allow_nan=False) if self.json else result)
        if self.csv:
            write_atomically(
                self.csv, to_csv(result.table if hasattr(result, "table") else result.summary)
            )
        if self.report:
            result.report(self.report)
