"""What the workbook reader would lose or refuse in an xlsx or ods file, mended in the file's XML."""

import io
import re
import zipfile
import zlib
from collections import defaultdict

UNCALCULATED = "#UNCALCULATED"
FORMULA_CELL = re.compile(
    rb'<c r="(?P<column>[A-Z]+)(?P<row>\d+)"[^>]*>\s*<f\b[^>]*?(?:/>|>[^<]*</f>)\s*'
    rb"(?:<v\s*/>|<v>(?P<value>[^<]*)</v>)?\s*</c>"
)
ERROR_VALUE = re.compile(rb'(\bt="e"[^>]*>\s*(?:<f\b[^>]*?(?:/>|>[^<]*</f>))?\s*<v>)[^<]*')
ODS_CELLS = "content.xml"
ODS_TIME = re.compile(rb'office:time-value="(-?)P(?:(\d+)D)?T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)(\.\d+)?S)?"')
ODS_BARE_FORMULA = re.compile(rb"<table:table-cell(?![^>]*office:value)(?= [^>]*table:formula=)")
FEWEST = 3  # formulas in a column that all give 0, where others in the sheet have values


def marked(content: bytes) -> bytes:
    """Errors as #N/A, since the reader refuses newer ones, and formulas with no value as UNCALCULATED."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            parts = {name: book.read(name) for name in book.namelist() if name.startswith("xl/worksheets/")}
            # Programs that cannot calculate save 0 or nothing, and ask the spreadsheet to do it.
            is_stale = bool(parts) and b"fullCalcOnLoad" in book.read("xl/workbook.xml")
            mended = {name: _mended(xml, is_stale) for name, xml in parts.items()}
            if ODS_CELLS in book.namelist():
                parts[ODS_CELLS] = book.read(ODS_CELLS)
                mended[ODS_CELLS] = _mended_ods(parts[ODS_CELLS])
            if mended == parts:
                return content
            with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
                for name in book.namelist():
                    written.writestr(name, mended.get(name) or book.read(name))
            return copy.getvalue()
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError, RuntimeError):
        return content  # another format, or damage, of which the reader has more to say


def _mended_ods(xml: bytes) -> bytes:
    """Times become text, since the reader takes those of 24 hours or more for empty cells."""

    def written(time: re.Match[bytes]) -> bytes:
        days, hours, minutes, seconds = (int(part or 0) for part in time.groups()[1:5])
        clock = b"%d:%02d:%02d" % (24 * days + hours, minutes, seconds)
        return b'office:string-value="%b%b%b"' % (time[1], clock, time[6] or b"")

    xml = ODS_TIME.sub(written, xml)
    return ODS_BARE_FORMULA.sub(rb'\g<0> office:string-value="%b"' % UNCALCULATED.encode(), xml)


def _mended(xml: bytes, is_stale: bool) -> bytes:
    if b't="e"' in xml:
        xml = ERROR_VALUE.sub(rb"\1#N/A", xml)
    if b"<f>" not in xml and b"<f " not in xml:
        return xml
    values = defaultdict(list)
    for cell in FORMULA_CELL.finditer(xml):
        values[cell["column"]].append(cell["value"])
    zeros = {column for column, saved in values.items() if is_stale and set(saved) <= {b"0", b"", None}}
    stale = {column for column in zeros if len(zeros) == len(values) or len(values[column]) >= FEWEST}

    def mark(cell: re.Match[bytes]) -> bytes:
        if cell["column"] in stale or not (cell["value"] or b't="str"' in cell[0]):
            return b'<c r="%b%b" t="str"><v>%b</v></c>' % (cell["column"], cell["row"], UNCALCULATED.encode())
        return cell[0]

    return FORMULA_CELL.sub(mark, xml)
