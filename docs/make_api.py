"""Writes api.md from the docstrings. Run it after changing one; a test checks that the page is current."""

import importlib
import inspect
import re
from pathlib import Path

MODULES = ["mcmc_engine", "mcmc_engine.direct", "mcmc_engine.resampling", "mcmc_engine.imbalance"]
MODEL_METHODS = ["log_density", "gradient", "with_data", "source"]
HEAD = """# API reference

Generated from the docstrings by `python docs/make_api.py`. See also [`logpdf`](logpdf.md) and [`rng`](rng.md).
"""


def signature(item):
    if isinstance(item, property) or (isinstance(item, type) and issubclass(item, BaseException)):
        return ""
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(item).parameters.values() if p.name != "self"
    ]
    return re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def markdown(item):
    """Numpydoc's sections become lists. Examples are left to the guides."""
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{4,}\n", inspect.getdoc(item) or "", flags=re.MULTILINE)
    parts = [summary.strip()]
    for title, body in zip(rest[::2], rest[1::2], strict=True):
        entries = re.findall(r"^(\S.*)\n((?: +.*\n?)+)", body, flags=re.MULTILINE)
        if title in ("Parameters", "Returns", "Attributes") and entries:
            lines = [f"- `{name.partition(' :')[0]}`: {' '.join(text.split())}" for name, text in entries]
            parts.append("\n".join([f"{title}:\n", *lines]))
    return "\n\n".join(parts)


def render():
    parts = [HEAD]
    for module in map(importlib.import_module, MODULES):
        parts.append(f"## {module.__name__}\n")
        items = {name: getattr(module, name) for name in module.__all__}
        if "Model" in items:
            items |= {f"Model.{name}": getattr(items["Model"], name) for name in MODEL_METHODS}
        for name, item in sorted(items.items(), key=lambda pair: pair[0].casefold()):
            if not inspect.ismodule(item):
                parts.append(f"### {name}\n\n`{name}{signature(item)}`\n\n{markdown(item)}\n")
    return "\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render())
