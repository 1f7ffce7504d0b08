"""Filling the user's own workbook. XlsxWriter makes the inputs, and openpyxl and LibreOffice read the results."""

import io
import re
import shutil
import subprocess
from zipfile import ZipFile

import openpyxl
import pytest
import xlsxwriter
from lxml import etree
from pictures import picture

from fewcap.data.formats import read_captions
from fewcap.data.formats.tables.columns import Columns
from fewcap.data.outputs.filling import Sheet
from fewcap.data.outputs.workbook import CannotKeep, as_workbook
from fewcap.data.outputs.workbook.references import Insertion
from fewcap.runtime.errors import FewcapError

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")  # by openpyxl, in reading results
HEADER, MARKS = ["image", "caption", "price"], ["source", "confidence", "flags"]
ROWS = [["a.jpg", "Mine.", 1], ["b.jpg", None, 2], ["c.jpg", "Mine too.", 4]]
DRAFTS = {"b.jpg": "=Draft of b", "d.jpg": "Draft of d", "e.jpg": "Draft of e"}
FILLED = [
    [*HEADER, *MARKS],
    ["a.jpg", "Mine.", 1, "written", None, None],
    ["b.jpg", "=Draft of b", 2, "model", 0.25, None],
    ["c.jpg", "Mine too.", 4, "written", None, None],
    ["d.jpg", "Draft of d", None, "model", 0.25, None],
    ["e.jpg", "Draft of e", None, "model", 0.25, None],
]
TITLE, SHEET = "Ann's photos", "xl/worksheets/sheet1.xml"
AT = "'Ann''s photos'!"


def made(change=lambda book, sheet: None, rows=(HEADER, *ROWS)):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet(TITLE)
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
        change(book, sheet)
    return file.getvalue()


def parts(data):
    with ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name).decode("latin-1") for name in archive.namelist()}


def patched(data, *changes):
    """Each change is a part's name, a pattern and its replacement."""
    texts = parts(data)
    for name, pattern, replacement in changes:
        texts[name], count = re.subn(pattern, replacement, texts.get(name, ""))
        assert count
    with ZipFile(file := io.BytesIO(), "w") as archive:
        for name, text in texts.items():
            archive.writestr(name, text.encode("latin-1"))
    return file.getvalue()


def linked(kind, name):
    """The changes that add an empty part to a workbook."""
    link = f'<Relationship Id="added" Type="http://example.org/{kind}" Target="{name}"/>'
    return ("xl/_rels/workbook.xml.rels", "(?=</Relationships>)", link), (f"xl/{name}", "^", "<empty/>")


def sheets_of(path, drafts):
    """The changes that an export asks for. A draft of None takes the caption out."""
    [table] = read_captions(path).tables
    names = table.names + [name for name in MARKS if name not in table.names]
    sheet, source = Sheet(table.layout, names, 0, 1, [0, 1], path=path), names.index("source")
    if table.layout.header is not None:
        sheet.changes[table.layout.header] = dict(list(enumerate(names))[len(table.names) :])
    rows = {entry.image: row for row, entry in zip(table.layout.rows, table.entries, strict=True) if entry}
    for name, row in rows.items():
        if name.endswith(".jpg"):
            sheet.changes[row][source] = "written"
    end = max(number for number, row in enumerate(table.layout.cells) if any(row))
    for name, text in drafts.items():
        if name not in rows:
            rows[name] = end = end + 1
            sheet.changes[end][0] = name
        sheet.changes[rows[name]].update({1: text, source: text and "model", source + 1: text and 0.25, source + 2: ""})
    return [sheet]


@pytest.fixture
def export(tmp_path):
    def call(data, drafts=DRAFTS, **options):
        (path := tmp_path / "mine.xlsx").write_bytes(data)
        return as_workbook(sheets_of(path, drafts), **options)

    return call


def opened(data, **options):
    return openpyxl.load_workbook(io.BytesIO(data), **options)


def values(data, **options):
    return [list(row) for row in opened(data, **options)[TITLE].values]


def photo():
    picture(0).save(file := io.BytesIO(), "PNG")
    return {"image_data": file}


def add_table(sheet, cells="A1:C4", names=HEADER, **options):
    sheet.add_table(cells, {"columns": [{"header": name} for name in names], **options})


def add_cover(book, formulas, result=""):
    """LibreOffice calculates those that have no result."""
    cover = book.add_worksheet("Cover")
    for column, formula in enumerate(formulas):
        cover.write_formula(0, column, formula, None, result)
    return cover


def with_totals(book, sheet):
    columns = [{"header": name} for name in HEADER]
    columns[0]["total_string"], columns[1]["total_function"] = "Total", "count"
    columns[2] |= {"total_function": "sum", "total_value": 7}
    sheet.add_table("A1:C5", {"columns": columns, "total_row": True})
    sheet.write("A7", "Checked in May")
    add_cover(book, [f"={AT}C5", f"={AT}A7", f"={AT}A4", "=ROWS(Table1[source])"])


def with_everything(book, sheet):
    """Each of these belongs to the second row."""
    sheet.insert_textbox("H2", "Loan terms")
    sheet.insert_image("N2", "photo.png", photo())
    sheet.write_comment("B2", "Check this")
    sheet.write_url("A2", f"internal:{AT}B2", string=ROWS[0][0])
    sheet.data_validation("B2", {"validate": "list", "source": "=$A$2"})
    sheet.conditional_format("B2", {"type": "formula", "criteria": '=$A2="A2"', "format": book.add_format({"bold": 1})})
    sheet.conditional_format("A2", {"type": "data_bar", "data_bar_2010": True})
    sheet.print_area("A2:B2")
    sheet.set_row(1, 45)
    book.define_name("Chosen", f"={AT}$A$2")
    cover = add_cover(book, [f"={AT}A2", "=Chosen", "=A2", f"=COUNTA({AT}A2:B2)=2", f'=HYPERLINK("#{AT}A2","Go")'])
    cover.write("A2", "Stays")
    chart = book.add_chart({"type": "bar"})
    chart.add_series({"categories": f"={AT}$A$2:$A$3", "values": f"={AT}$B$2:$B$3"})
    cover.insert_chart("A5", chart)
    (other := book.add_chart({"type": "pie"})).add_series({"values": f"={AT}$B$2:$B$3"})
    book.add_chartsheet().set_chart(other)


def headless():
    return made(with_everything, [["z.jpg", "First."], *(row[:2] for row in ROWS)])


def shared_formulas():
    """The captions are one shared formula, whose first cell has an empty result."""

    def change(book, sheet):
        for row, result in ((2, "none"), (3, "B.JPG"), (4, "C.JPG")):
            sheet.write_formula(f"B{row}", f"=UPPER(A{row})", None, result)

    first = (SHEET, r"<f>UPPER\(A2\)</f><v>none", '<f t="shared" si="0" ref="B2:B4">UPPER(A2)</f><v>')
    rest = (SHEET, r"<f>UPPER\(A[34]\)</f>", '<f t="shared" si="0"/>')
    return patched(made(change), first, rest, *linked("calcChain", "calcChain.xml"))


def test_only_the_sheet_changes_and_its_other_cells_stay_as_they_were(export):
    def change(book, sheet):
        with_everything(book, sheet)
        sheet.embed_image("D2", "photo.png", photo())
        sheet.write_formula("C3", "=C2*2", None, 2)

    before, after = parts(data := made(change, [[*HEADER, "picture"], *ROWS])), parts(export(data))
    assert list(before) == list(after) and [name for name in before if before[name] != after[name]] == [SHEET]
    assert set(re.findall("<c .*?</c>", before[SHEET])) < set(re.findall("<c .*?</c>", after[SHEET]))
    assert before[SHEET].partition("</sheetData>")[2] == after[SHEET].partition("</sheetData>")[2]
    assert '<dimension ref="A1:G6"/>' in after[SHEET]


def test_pictures_and_formulas_in_unnamed_columns_and_last_rows_are_not_written_over(export):
    def change(book, sheet):
        sheet.embed_image("D3", "photo.png", photo())
        sheet.write_formula("E2", "=NA()", None, "#N/A")
        sheet.embed_image("A5", "photo.png", photo())

    rows = values(result := export(made(change)))
    assert rows[0] == [*HEADER, None, None, *MARKS] and rows[1][4:6] == ["=NA()", "written"]
    assert [row[0] for row in rows[5:]] == ["d.jpg", "e.jpg"] and parts(result)[SHEET].count(" vm=") == 2


def test_a_table_grows_and_a_second_export_changes_nothing(export):
    result = export(made(lambda book, sheet: add_table(sheet)))
    [table] = opened(result)[TITLE].tables.values()
    assert table.ref == table.autoFilter.ref == "A1:F6" and table.column_names == FILLED[0]
    assert values(result) == FILLED and parts(export(result)) == parts(result)


def test_a_table_takes_in_the_columns_and_records_beside_it_under_names_of_their_own(export):
    rows = [[*HEADER, None, 2024, "Price", "a\nb"], *ROWS]
    sheet = opened(export(made(lambda book, sheet: add_table(sheet, "A1:C3"), rows)))[TITLE]
    [table] = sheet.tables.values()
    assert table.ref == "A1:J6" and len({column.id for column in table.tableColumns}) == 10
    assert table.column_names[3:7] == ["Column", "2024", "Price2", "a\nb"]
    assert [cell.value for cell in sheet[1][3:7]] == ["Column", "2024", "Price2", "a\nb"]


def test_a_table_that_has_the_marks_does_not_take_in_a_note_beside_it(export):
    rows = [[*FILLED[0], None, "Note"], *FILLED[1:2]]
    result = export(made(lambda book, sheet: add_table(sheet, "A1:F2", FILLED[0]), rows))
    assert opened(result)[TITLE].tables["Table1"].ref == "A1:F5"


def test_a_totals_row_is_no_record_and_stays_last(export, tmp_path):
    sheet = opened(export(made(with_totals)))[TITLE]
    assert [entry.image for entry in read_captions(tmp_path / "mine.xlsx").entries] == [
        *(row[0] for row in ROWS),
        "Checked in May",
    ]
    assert (sheet.tables["Table1"].ref, sheet.tables["Table1"].autoFilter.ref) == ("A1:F7", "A1:F6")
    assert [cell.value for cell in sheet["A"][4:]] == ["d.jpg", "e.jpg", "Total", None, "Checked in May"]


@pytest.mark.parametrize("cells", ["A1:C4", "A1:B1"])
def test_a_filter_grows_with_its_hidden_name(export, cells):
    result = export(made(lambda book, sheet: sheet.autofilter(cells)))
    assert opened(result)[TITLE].auto_filter.ref == "A1:F6" and f">{AT}$A$1:$F$6<" in parts(result)["xl/workbook.xml"]


def test_everything_follows_its_cell_below_an_added_header(export):
    book, texts = opened(result := export(data := headless())), parts(result)
    sheet = book[TITLE]
    assert [cell.value for cell in sheet[1]] == [*HEADER[:2], *MARKS] and sheet["A3"].value == "a.jpg"
    assert sheet["A3"].hyperlink.location == f"{AT}B3" and sheet["B3"].comment.text == "Check this"
    assert [(str(rule.sqref), rule.formula1) for rule in sheet.data_validations.dataValidation] == [("B3", "$A$3")]
    assert sheet.conditional_formatting["B3"][0].formula == ['$A3="A2"'] and "<xm:sqref>A3<" in texts[SHEET]
    assert sheet.print_area == f"{AT}$A$3:$B$3" and sheet.row_dimensions[3].height == 45
    assert book["Cover"]["E1"].value == f'=HYPERLINK("#{AT}A3","Go")'
    assert f"{AT}$B$3:$B$4" in texts["xl/charts/chart1.xml"] and "<x:Row>2<" in texts["xl/drawings/vmlDrawing1.vml"]
    assert re.findall(r"<xdr:from>.*?<xdr:row>(\d+)", texts["xl/drawings/drawing1.xml"]) == ["2", "2"]
    assert texts["xl/drawings/drawing2.xml"] == parts(data)["xl/drawings/drawing2.xml"]


def test_a_pivot_tables_source_follows_its_cells(export):
    source = (
        f'<cache><worksheetSource ref="A1:B4" sheet="{TITLE}"/><worksheetSource ref="A1:B4" sheet="Cover"/></cache>'
    )
    result = export(patched(headless(), (name := "xl/pivotCache/pivotCacheDefinition1.xml", "^", source)))
    assert re.findall('ref="(.*?)"', parts(result)[name]) == ["A2:B5", "A1:B4"]


@pytest.mark.parametrize(
    ("formula", "is_local", "wanted"),
    [
        ("A1+$B$2+SUM(C1:C2,2:3,D:D,E1:E1048576)", True, "A1+$B$3+SUM(C1:C3,3:4,D:D,E1:E1048576)"),
        (
            'LOG10(A2)&"A2"&1E5&Rate2024&T[[#All],[Q2]]&Q2_sum',
            True,
            'LOG10(A3)&"A2"&1E5&Rate2024&T[[#All],[Q2]]&Q2_sum',
        ),
        ("A2+Été!A2+'été'!A2+Other!A2+'My Été'!A2", False, "A2+Été!A3+'été'!A3+Other!A2+'My Été'!A2"),
        ("[1]Été!A2+'[1]Été'!A2+'Q2'!A2:B3+A2:INDEX(A:A,9)", True, "[1]Été!A2+'[1]Été'!A2+'Q2'!A2:B3+A3:INDEX(A:A,9)"),
        ("Été!A2:Été!B3", False, "Été!A3:Été!B4"),
    ],
)
def test_only_references_to_rows_that_moved_are_rewritten(formula, is_local, wanted):
    assert Insertion("Été", 1, 1).formula(formula, is_local) == wanted


def test_other_cells_keep_a_shared_formula_whose_first_cell_is_filled(export):
    result = export(shared_formulas(), {"a.jpg": "Draft"})
    assert [row[1] for row in values(result)[1:]] == ["Draft", "=UPPER(A3)", "=UPPER(A4)"]
    assert [row[1] for row in values(result, data_only=True)[1:]] == ["Draft", "B.JPG", "C.JPG"]
    assert not any("calcChain" in name + text for name, text in parts(result).items())


@pytest.mark.parametrize(
    ("drafts", "captions", "merged"),
    [
        ({"b.jpg": "New"}, ["Both", "New"], []),
        ({"a.jpg": "New"}, ["New", "Both"], []),
        ({"a.jpg": "New", "b.jpg": "New"}, ["New", None], ["B2:B3"]),
    ],
)
def test_merged_cells_are_split_only_if_their_rows_differ(export, drafts, captions, merged):
    result = export(made(lambda book, sheet: sheet.merge_range("B2:B3", "Both")), drafts)
    assert [row[1] for row in values(result)[1:3]] == captions
    assert re.findall('<mergeCell ref="(.*?)"', sheet := parts(result)[SHEET]) == merged
    assert ("mergeCells" in sheet) == bool(merged)


def test_a_removed_caption_is_nowhere_in_the_file_unless_another_cell_has_it(export):
    rows = [HEADER, ["a.jpg", "Wrong."], ["b.jpg", "Twice."], ["c.jpg", "Twice."]]
    result = export(made(rows=rows), {"a.jpg": None, "b.jpg": ""})
    assert [row[1] for row in values(result)[1:]] == [None, None, "Twice."]
    assert not any("Wrong." in text for text in parts(result).values())


def test_new_cells_look_like_their_column_and_new_headers_like_the_captions(export):
    def change(book, sheet):
        sheet.set_column("B:B", 50, book.add_format({"text_wrap": True}))
        sheet.write("B1", "caption", book.add_format({"bold": True}))

    sheet = opened(export(made(change)))[TITLE]
    assert sheet["B3"].alignment.wrap_text and sheet["B6"].alignment.wrap_text and sheet["F1"].font.b


@pytest.mark.parametrize(
    "changes",
    [
        [(SHEET, "<(/?)(?=[a-z])", r"<\1x:"), (SHEET, "xmlns=", "xmlns:x=")],
        [(SHEET, r' r="[A-Z]?\d+"', "")],
        [("xl/_rels/workbook.xml.rels", 'Target="', 'Target="/xl/')],
    ],
    ids=["prefixes", "no addresses", "absolute links"],
)
def test_other_programs_ways_of_writing_a_sheet_are_filled_alike(export, changes):
    data = made(lambda book, sheet: sheet.write_blank("B3", None, book.add_format({"bold": True})))
    assert values(export(patched(data, *changes))) == FILLED


def test_only_results_that_depend_on_a_changed_cell_are_dropped(export):
    outdated = ["=B1", f"={AT}B3", f"=COUNTA({AT}A:A)", "=Gap", "=COUNTA(Table1[caption])", "=ROWS(Table1)"]
    current = [f"={AT}B2", f"=SUM({AT}C:C)", "=SUM(Table1[price])", "=B3", "=Table1[[#Headers],[price]]"]

    def change(book, sheet):
        add_table(sheet)
        book.define_name("Gap", f"={AT}$B$3")
        add_cover(book, outdated + current, "old")

    result = export(made(change))
    assert next(opened(result)["Cover"].values) == (*outdated, *current)
    assert next(opened(result, data_only=True)["Cover"].values) == (None,) * len(outdated) + ("old",) * len(current)


def test_formulas_are_recalculated_on_opening(export):
    book = parts(export(patched(made(with_totals), ("xl/workbook.xml", "<calcPr.*?>", "<extLst/>"))))["xl/workbook.xml"]
    assert '</sheets><calcPr fullCalcOnLoad="1"/><extLst/>' in book


MACROS = patched(made(), *linked("vbaProject", "vbaProject.bin"))
REFUSED = {
    "a picture is in B3": made(lambda book, sheet: sheet.embed_image("B3", "photo.png", photo())),
    "array formula fills B3:B4": made(lambda book, sheet: sheet.write_array_formula("B3:B4", "{=A3:A4}", None, "x")),
    "another table": made(lambda book, sheet: (add_table(sheet), add_table(sheet, "E1:E3", ["place"]))),
    "merged cells": made(lambda book, sheet: (add_table(sheet), sheet.merge_range("G2:H2", "x"), sheet.write("H1", 1))),
    "outside data": patched(
        made(lambda book, sheet: add_table(sheet)),
        ("xl/tables/table1.xml", " ref=(?=.*<auto)", ' tableType="xml" ref='),
    ),
    "address from text": made(lambda book, sheet: (with_totals(book, sheet), sheet.write("C2", '=INDIRECT("C"&5)'))),
    "several sheets": made(lambda book, sheet: (with_totals(book, sheet), sheet.write("C2", "=SUM(A:B!C5)"))),
    "macros": MACROS,
    "damaged": patched(made(with_totals), ("xl/other.xml", "^", "<")),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_kept_is_refused_and_a_plain_workbook_works(export, reason):
    with pytest.raises(CannotKeep, match=f"mine.xlsx: .*{reason}.*plain workbook"):
        export(REFUSED[reason])
    rows = values(export(REFUSED[reason], plain=True))
    assert rows[2][:3] == FILLED[2][:3] and rows[-1][:2] == FILLED[-1][:2] and rows[0][-3:] == MARKS


def test_macros_are_kept_in_an_xlsm_file(export):
    result = export(MACROS, suffix=".xlsm")
    assert "xl/vbaProject.bin" in parts(result) and "macroEnabled" in parts(result)["[Content_Types].xml"]


ODD = {"d.jpg": "tile_x1024_y <&> 😀", "e.jpg": "one\ntwo\0\x0b\uffff.", "f.jpg": "007", "g.jpg": "=1+1"}
ODD_AS_SHOWN = [*(ODD | {"e.jpg": "one\ntwo   ."}).values()]


@pytest.mark.parametrize("plain", [False, True])
def test_any_text_is_read_back(export, tmp_path, plain):
    (path := tmp_path / "new.xlsx").write_bytes(export(made(), ODD, plain=plain))
    assert [entry.captions[0] for entry in read_captions(path).entries[3:]] == ODD_AS_SHOWN
    assert "_x1024_" not in parts(path.read_bytes())[SHEET]  # which Excel would show as one character


def with_uncalculated(cell):
    return made(lambda book, sheet: sheet.write_formula(cell, "=Z9", None, ""), [["scan", *HEADER[1:]], *ROWS])


@pytest.mark.parametrize("cell", ["A3", "B3", "C3"])
def test_a_formula_with_no_result_is_refused_in_a_column_that_is_read(tmp_path, cell):
    (path := tmp_path / "mine.xlsx").write_bytes(with_uncalculated(cell))
    with pytest.raises(FewcapError, match=r"row 3 .* formula with no saved result"):
        read_captions(path, Columns(context=("price",)))


@pytest.mark.parametrize("cell", ["C1", "C3", "E3", "C9"])
def test_a_formula_with_no_result_is_empty_anywhere_else_and_is_kept(export, tmp_path, cell):
    assert opened(export(with_uncalculated(cell)))[TITLE][cell].value == "=Z9"
    assert "\\x00" not in repr(read_captions(tmp_path / "mine.xlsx"))


def test_a_strict_workbook_is_refused_with_the_remedy(export):
    strict = ("xl/workbook.xml", "schemas.openxmlformats.org/(\\w+)/2006", r"purl.oclc.org/ooxml/\1")
    with pytest.raises(FewcapError, match="save it as an ordinary"):
        export(patched(made(), strict))


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_libreoffice_shows_the_same(export, tmp_path):
    results = {
        "totals": export(patched(made(with_totals), (SHEET, r",\[", ",Table1["))),  # as Excel writes them
        "headless": export(headless()),
        "shared": export(shared_formulas(), {"a.jpg": "Draft"}),
        "filter": export(made(lambda book, sheet: sheet.autofilter("A1:C4")), ODD),
        "plain": export(made(), plain=True),
    }
    for name, data in results.items():
        (tmp_path / f"{name}.xlsx").write_bytes(data)
    command = ["soffice", f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless"]
    command += ["--convert-to", "xlsx", "--outdir", "saved", *(f"{name}.xlsx" for name in results)]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    saved = {name: (tmp_path / "saved" / f"{name}.xlsx").read_bytes() for name in results}
    books = {name: opened(data, data_only=True) for name, data in saved.items()}

    assert values(saved["totals"], data_only=True)[:7] == [*FILLED, ["Total", 5, 7, None, None, None]]
    assert next(books["totals"]["Cover"].values) == (7, "Checked in May", "c.jpg", 5)
    assert next(books["headless"]["Cover"].values) == ("a.jpg", "a.jpg", "Stays", True, "Go")
    drawing = etree.fromstring(parts(saved["headless"])["xl/drawings/drawing1.xml"].encode("latin-1"))
    assert drawing.findtext(".//{*}t") == "Loan terms" and drawing.find(".//{*}pic") is not None
    assert books["headless"][TITLE]["B3"].comment.text == "Check this" and books["headless"]["Cover"]._charts
    assert [row[1] for row in values(saved["shared"], data_only=True)[1:]] == ["Draft", "B.JPG", "C.JPG"]
    assert books["filter"][TITLE].auto_filter.ref == "A1:F8"
    assert [row[1] for row in values(saved["filter"], data_only=True)[4:]] == ODD_AS_SHOWN
    assert values(saved["plain"], data_only=True) == FILLED
