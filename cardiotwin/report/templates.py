"""The templates of every HTML report, which escape all text."""

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


def templates(package: str) -> Environment:
    """Those of one subpackage, which may include this one's `head.html`."""
    loader = ChoiceLoader([PackageLoader("cardiotwin", folder) for folder in (package, "report")])
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
