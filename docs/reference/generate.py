"""A MkDocs hook that fills the reference pages from the source."""

import inspect
from collections.abc import Iterator
from typing import Any

import likemind as lm
from likemind.cli.app import make_app
from likemind.service.app import openapi_schema

MARK = "<!-- generated -->"


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    if MARK not in markdown:
        return markdown
    write = {"python": python, "cli": commands, "http": routes}[page.file.name]
    return markdown.replace(MARK, "\n".join(write()))


def python() -> Iterator[str]:
    for name in sorted(set(lm.__all__) - {"__version__"}, key=str.lower):
        value = getattr(lm, name)
        # The models have a page of their own.
        if not (inspect.isclass(value) and lm.Model in value.__mro__[1:]):
            yield f"::: {value.__module__}.{value.__qualname__}\n"


def commands() -> Iterator[str]:
    page = make_app().generate_docs(heading_level=1)
    yield page[page.index("## likemind ") :]


def routes() -> Iterator[str]:
    schema = openapi_schema()
    for path, operations in schema["paths"].items():
        for method, route in operations.items():
            tokens = " or ".join(name for each in route["security"] for name in each) or "none"
            yield f"## {method.upper()} `{path}`\n\n{route.get('description', '')}\n"
            facts = [f"Token: {tokens}."]
            bodies = {"Body": route.get("requestBody", {}), "Answer": route["responses"].get("200")}
            for label, body in bodies.items():
                if described := (body or {}).get("content", {}).get("application/json"):
                    facts.append(f"{label}: {_type(described['schema'])}.")
            yield " ".join(facts) + "\n"
            yield from _table(
                {each["name"]: each["schema"] | each for each in route.get("parameters", [])}
            )
    yield "## Messages\n"
    for name, message in schema["components"]["schemas"].items():
        yield f"### {name}\n\n{message.get('description', '')}\n"
        yield from _table(message.get("properties", {}))


def _table(fields: dict[str, Any]) -> Iterator[str]:
    if fields:
        yield "| Name | Type | Default | Meaning |\n|---|---|---|---|"
    for name, field in fields.items():
        meaning = " ".join(field.get("description", "").split()).replace("|", "\\|")
        yield f"| `{name}` | {_type(field)} | {field.get('default', '')} | {meaning} |"
    yield ""


def _type(schema: dict[str, Any]) -> str:
    if name := schema.get("$ref", "").rpartition("/")[2]:
        return f"[{name}](#{name.lower()})"
    if choices := schema.get("anyOf"):
        return " or ".join(dict.fromkeys(_type(c) for c in choices if c.get("type") != "null"))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return " or ".join(f"`{each}`" for each in schema.get("enum", ())) or schema.get("type", "any")
