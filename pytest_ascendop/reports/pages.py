"""One offline HTML file, from the sources in web/."""

from __future__ import annotations

import html
import json
from pathlib import Path
from string import Template

from ..model import Json

_WEB = Path(__file__).with_name("web")


def web_source(name: str) -> str:
    return (_WEB / name).read_text(encoding="utf-8")


def _with_shared(name: Path) -> str:
    names = (f"shared{name.suffix}", name.name)
    return "\n".join(web_source(each) for each in names if (_WEB / each).exists())


def page(title: str, body_html: str, data: Json, script_name: str) -> str:
    """`body_html` is trusted markup: names belong in `data`, which the script reads as DATA.

    The script in web/ follows shared.js, and a stylesheet of the same stem, if there is one, follows shared.css.
    """
    script = Path(script_name)
    return Template(web_source("page.html")).substitute(
        title=html.escape(title),
        style=_with_shared(script.with_suffix(".css")),
        body=body_html,
        # With no "<" in it, no name can close the script element.
        data=json.dumps(data, allow_nan=False).replace("<", "\\u003c"),
        script=_with_shared(script.with_suffix(".js")),
    )
