"""Runs the Python in a page of the docs: `python doc_pages.py PAGE`. It needs no test tools."""

import ast
import asyncio
import inspect
import os
import re
import sys
from pathlib import Path
from unittest.mock import patch

import chat_endpoint
import shop_model
from stand_ins import StandIns

import riskwake
from riskwake.testing import strict

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
DEFAULT_SERVER = "http://127.0.0.1:4318"
HOSTED_MODEL = "https://api.openai.com/v1"


def blocks(page, *languages):
    """The page's code in these languages, padded so that a traceback gives the page's lines."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, found.start(2)) + found[2]
        for found in re.finditer(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
        if found[1] in languages
    ]


def run_python(page, server=None):
    """Runs the blocks in order, and any tests that they define. Returns the runs' reports.

    A scripted model on this machine takes the place of the hosted one.
    """
    names = {"__builtins__": StandIns(), "__name__": "page"}
    with (
        chat_endpoint.serving(shop_model.reply) as model,
        patch.dict(os.environ, OPENAI_API_KEY="fake"),
        strict(),
        riskwake.capture() as reports,
    ):
        for block in blocks(page, "python"):
            assert server or DEFAULT_SERVER not in block, "this page needs a server"
            source = block.replace(DEFAULT_SERVER, server or "").replace(HOSTED_MODEL, model.url)
            code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            before = names.get("app")
            if inspect.iscoroutine(pending := eval(code, names)):
                asyncio.run(pending)
            # A block that only wraps an app is not shown to work until the app has been called.
            if (app := names.get("app")) is not before:
                app.invoke({"messages": "Where is my order?"})
        for name in [name for name in names if name.startswith("test_")]:
            names[name]()
        riskwake.flush()  # while the model is still there to review
    return reports


if __name__ == "__main__":
    run_python(Path(sys.argv[1]))
