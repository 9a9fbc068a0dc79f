"""A Griffe extension that turns the docstrings' reStructuredText mathematics into the site's $...$."""

import re

from griffe import Extension

INLINE = re.compile(r":math:`([^`]+)`")
DISPLAYED = re.compile(r"^\.\. math::\s+(.+?)(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


class DocstringMaths(Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = DISPLAYED.sub(r"$$\1$$", INLINE.sub(r"$\1$", obj.docstring.value))
