"""Pages from templates. Every page extends `base.html`, and is one file that needs no network."""

from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from likemind import __version__
from likemind._core.words import counted

_SHARED = "likemind.report"


def render(template: str, package: str = _SHARED, /, **values: Any) -> str:
    """A template from the `templates` folder of `package`, which may build on the shared ones."""
    return _environment(package).get_template(template).render(values)


@cache
def _environment(package: str) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader(_SHARED)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals["version"] = __version__
    environment.filters |= {"thousands": "{:,}".format, "counted": counted, "spec": _spec}
    return environment


def _spec(spec: str) -> Markup:
    """A model's name, then its settings in small type, with room to break after each."""
    name, colon, settings = spec.partition(":")
    breakable = Markup(",<wbr>").join(settings.split(","))
    return escape(name) + (Markup("<small>:<wbr>{}</small>").format(breakable) if colon else "")
