import doctest
import re
from importlib import import_module
from pathlib import Path
from textwrap import dedent

import latentia as lt

DOCS = Path(__file__).resolve().parent
BLOCK = re.compile(r"^ *```python\b.*?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)


def test_page(page):
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == text.count("```python")
    for block in blocks:
        # The blank lines make a traceback point to the line of the page.
        code = "\n" * text.count("\n", 0, block.start(1)) + dedent(block[1])
        exec(compile(code, page, "exec"), namespace)


def test_docstrings(module):
    name = ".".join(module.relative_to(DOCS.parent).with_suffix("").parts).removesuffix(".__init__")
    failed, attempted = doctest.testmod(import_module(name), verbose=False)
    assert failed == 0
    assert attempted == module.read_text(encoding="utf-8").count(">>> ")


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: (\S+)", (DOCS / "api.md").read_text(encoding="utf-8"), re.MULTILINE)
    public = {f"latentia.{name}" for name in lt.__all__ if name != "datasets"}
    public |= {f"latentia.datasets.{name}" for name in lt.datasets.__all__}
    assert public - set(listed) == set()
