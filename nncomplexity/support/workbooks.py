"""Tables in Excel workbooks."""

import io
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from nncomplexity.support.csv_files import NoTableError, Sheet, sheet_of, tidy_rows
from nncomplexity.support.errors import InputError, suggestion
from nncomplexity.support.files import read_bytes

ENDINGS = (".xlsx", ".xlsm")
OTHER_ENDINGS = (".xls", ".xlsb", ".ods", ".numbers")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (*ENDINGS, *OTHER_ENDINGS)


def read_workbook(path: Path, known: Iterable[str], only: str | None = None) -> dict[str, Sheet]:
    """The table of each visible sheet that has one, or of the sheet `only`, by the sheet's name."""
    if path.suffix.lower() not in ENDINGS:
        raise InputError(f"{path} is a kind of workbook that cannot be read. Save it as .xlsx or as CSV.")
    names, tables = list(known), {}
    for title, values in _cell_texts(path, only).items():
        rows = list(tidy_rows(enumerate(values, 1)))
        with suppress(NoTableError):
            tables[title] = sheet_of(path, rows, names, tab=title)
    if not tables:
        raise InputError(
            f"{path} holds no table. It needs a row of column names, then rows of numbers. If a program "
            "wrote formulas, open the workbook in a spreadsheet and save it, so that it has their values."
        )
    return tables


def _cell_texts(path: Path, only: str | None) -> dict[str, list[list[str]]]:
    import openpyxl

    content = io.BytesIO(read_bytes(path))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles and charts, which are not read.
            sheets = openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets
            chosen = [s for s in sheets if s.title.casefold() == only.casefold()] if only else None
            if chosen == []:
                titles = [sheet.title for sheet in sheets]
                raise InputError(f"{path} has no sheet '{only}'. {suggestion(str(only), titles)}")
            values = {}
            for sheet in chosen or (sheet for sheet in sheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # Some programs state a wrong size, which would cut the table.
                values[sheet.title] = [
                    ["" if cell is None else str(cell) for cell in row] for row in sheet.values
                ]
            return values
    except InputError:
        raise
    except Exception as error:  # The library has no error class of its own.
        raise InputError(
            f"{path} is damaged, has a password, or is not an Excel workbook. Save it again as .xlsx."
        ) from error
