"""XML files of transactions. A document type is refused, so no entity is expanded or fetched."""

import json
import re
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from likemind._core.errors import LikemindError
from likemind.data.frames.conversion import from_records
from likemind.data.frames.table import Table

_OPENING = re.compile(rb"(\xef\xbb\xbf)?\s*<(\?xml|transactions[\s>])")


def looks_like_xml(content: bytes) -> bool:
    return _OPENING.match(content) is not None


def read_xml(content: bytes, name: str) -> Table:
    """A row for each `<transaction>`."""
    elements = list(parse_xml(content, name).iterfind(".//{*}transaction"))
    if not elements:
        raise LikemindError(f"{name} is XML without <transaction> elements. Export it as CSV.")
    try:
        frame = from_records([record_of(element) for element in elements])
    except (ValueError, RecursionError) as error:
        raise LikemindError(f"{name} has a field of type json that is not JSON: {error}.") from None
    return Table.of(frame, name)


def parse_xml(content: bytes, name: str) -> Element:
    try:
        root: Element = fromstring(content, forbid_dtd=True)
    except DefusedXmlException:
        raise LikemindError(f"{name} declares a DOCTYPE or entities, which are not read.") from None
    except (ParseError, LookupError, ValueError) as error:
        raise LikemindError(f"{name} is not well-formed XML: {error}.") from None
    return root


def record_of(element: Element) -> dict[str, Any]:
    """An element's attributes and children. A `<field name=...>` may have any name."""
    record: dict[str, Any] = dict(element.attrib)
    for child in element:
        tag, text = child.tag.rpartition("}")[2], child.text or ""
        name = child.get("name", tag) if tag == "field" else tag
        record[name] = json.loads(text) if child.get("type") == "json" else text
    return record
