"""The Jinja environment of every report. A report's template extends base.html.j2."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from abkit.names import printable
from abkit.version import VERSION


def _shown(value: object) -> object:
    is_users_text = isinstance(value, str) and not hasattr(value, "__html__")
    return printable(str(value)) if is_users_text else value


_ENVIRONMENT = Environment(
    loader=PackageLoader("abkit.readout"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=_shown,
)


def render_template(name: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(name).render(version=VERSION, **values)
