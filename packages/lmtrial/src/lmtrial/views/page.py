"""`report.html`."""

from custody.kit.pages import page_environment
from lmtrial.analysis.findings import Findings


def render(findings: Findings) -> bytes:
    return page_environment("lmtrial/views").get_template("report.html.jinja").render(result=findings.result).encode()


def is_page_of(findings: Findings, page: bytes) -> bool | None:
    """None if another version of these views made the page, so that it cannot be made again here."""
    return page == render(findings)
