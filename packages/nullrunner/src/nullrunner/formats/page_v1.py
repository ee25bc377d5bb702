"""page.json: what `report.html` was made with, beyond the result."""

from typing import Literal, TypedDict

REPORT_PAGE = "report.html"
PAGE_RECORD = "page.json"


class PageRecord(TypedDict):
    """`views_sha256` stands for the files that word and lay out the page, which the code's digest leaves out.

    `title` and `label_names`, label 0 first, are the caller's words for the benchmark and its labels.
    """

    schema: Literal["nullrunner_page_v1"]
    views_sha256: str
    title: str | None
    label_names: list[str] | None
