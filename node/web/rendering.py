"""Templates to pages. Every value is escaped, so that text from a header stays text."""

import re
from importlib.metadata import version
from typing import Any

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from pleura.node import findings
from pleura.node.export import wording
from pleura.node.findings import sizes
from pleura.node.findings import wording as findings_wording
from pleura.node.findings.descriptions import EFFUSION, SEGMENTS
from pleura.node.findings.impression import impression


def _prose(text: str) -> Markup:
    """The node's messages put commands and settings between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_TEMPLATES = Environment(
    loader=PackageLoader("pleura.node.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(
    version=version("pleura"),
    jobs_say=wording,
    findings_say=findings_wording,
    counted_size=sizes.counted_size_words,
    findings_of=findings.Findings.from_json,
    impression_of=impression,
    effusion=EFFUSION,
    sides=list(findings.Side),
    colours={label: "#{:02x}{:02x}{:02x}".format(*segment.rgb) for label, segment in SEGMENTS.items()},
)
_TEMPLATES.filters.update(
    prose=_prose,
    day=lambda digits: f"{digits[:4]}-{digits[4:6]}-{digits[6:]}" if len(digits) == 8 else digits,
    duration=wording.duration,
    gigabytes=lambda size_bytes: f"{size_bytes / 2**30:.{int(size_bytes < 10 * 2**30)}f} GB",
    counted=lambda count, noun: f"{count} {noun}{'s' * (count != 1)}",
)


def render(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(template).render(values))
