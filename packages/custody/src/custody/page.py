"""The stylesheet that the sibling packages put inside their self-contained pages."""

import importlib.resources


def stylesheet() -> str:
    return importlib.resources.files("custody").joinpath("page.css").read_text("utf-8")
