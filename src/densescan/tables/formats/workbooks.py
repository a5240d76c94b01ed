"""Spreadsheets."""

import datetime
import io
from typing import Any

import pyarrow as pa

from densescan.tables.layout.grid import SAMPLE_ROWS, column_of, find_header, is_blank
from densescan.tables.source import Reading, Source
from densescan.tables.text import File


def _cell(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    if type(cell) is datetime.date:
        return datetime.datetime.combine(cell, datetime.time())
    return None if cell == "" else cell


def read_workbook(file: File, reading: Reading) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book, wanted = CalamineWorkbook.from_filelike(io.BytesIO(file.read())), reading.sheet
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if wanted not in book.sheet_names and (wanted or not shown):
            problem = f"no sheet {wanted!r}" if wanted else "no visible sheet"
            raise ValueError(f"it has {problem}. --sheet takes {', '.join(book.sheet_names)}")
        titles = [wanted] if wanted else shown
        sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        grid = enumerate(sheet.to_python(), (sheet.start or (0, 0))[0] + 1)
    except CalamineError as error:
        raise ValueError(f"it is damaged, or not a workbook ({error})") from None
    rows = {number: list(map(_cell, row)) for number, row in grid if not all(map(is_blank, row))}
    header = find_header(list(rows.values())[:SAMPLE_ROWS], reading)
    note = f"Read the largest visible sheet, {sheet.name!r}; --sheet picks another."
    notes = [note, *header.notes] if not wanted and len(book.sheet_names) > 1 else header.notes
    kept = list(rows)[header.start :]
    columns = ([rows[number][at] for number in kept] for at in range(len(header.names)))
    table = pa.table(list(map(column_of, columns)), header.names)
    return Source(file.name, table, lambda row: f"row {kept[row]}", notes)
