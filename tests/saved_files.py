"""The bytes of files in each format."""

import io
import zipfile

import openpyxl
import pandas as pd


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def zipped(**members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited_sheet(content, change):
    """Return a workbook in which a function has rewritten the first sheet's XML."""
    members, sheet = unzipped(content), "xl/worksheets/sheet1.xml"
    return zipped(**members | {sheet: change(members[sheet])})


def frame(text, **options):
    return pd.read_csv(io.StringIO(text), **options)
