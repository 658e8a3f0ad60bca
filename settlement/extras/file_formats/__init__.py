"""Import Excel workbooks and JSON, as well as CSV."""

from settlement.plugins import hookimpl


@hookimpl
def file_readers() -> dict[str, str]:
    return {"xlsx": f"{__name__}.workbooks:Sheet", "JSON": f"{__name__}.objects:Objects"}
