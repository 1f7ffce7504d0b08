"""Writing Excel's workbooks: the user's own, with everything that the export does not change, or a plain one."""

import zlib
from zipfile import BadZipFile

from lxml.etree import XMLSyntaxError

from fewcap.data.outputs.filling import Sheet
from fewcap.data.outputs.workbook.own import own_workbook
from fewcap.data.outputs.workbook.plain import plain_workbook
from fewcap.runtime.errors import CannotKeep


def as_workbook(sheets: list[Sheet], suffix: str = ".xlsx", plain: bool = False) -> bytes:
    """`plain` gives only the tables' values, which works where the user's own workbook raises `CannotKeep`."""
    if plain or not (sheets[0].layout.sheet and (path := sheets[0].path)):
        return plain_workbook(sheets).saved(suffix)
    try:
        return own_workbook(path, sheets).saved(suffix)
    except (CannotKeep, XMLSyntaxError, BadZipFile, zlib.error) as error:
        reason = error if isinstance(error, CannotKeep) else f"a part of it is damaged ({error})"
        remedy = "change that, or export only its values, as a plain workbook or a CSV file"
        raise CannotKeep(f"{path}: cannot be filled without damage, because {reason}; {remedy}") from None
