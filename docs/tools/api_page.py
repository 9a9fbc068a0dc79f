"""Griffe extensions that prepare the source for the API page."""

import re

from griffe import ExprAttribute, Extension, Function

INLINE = re.compile(r":math:`([^`]+)`")
DISPLAYED = re.compile(r"^\.\. math::\s+(.+?)(?=\n\n|\Z)", re.MULTILINE | re.DOTALL)


class DocstringMaths(Extension):
    """Turn reStructuredText mathematics into the site's $...$."""

    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = DISPLAYED.sub(r"$$\1$$", INLINE.sub(r"$\1$", obj.docstring.value))


class AssignedMethods(Extension):
    """Show `name = module.function` in a class body as the method that it is."""

    def on_class(self, *, cls, **_):
        for name, member in cls.attributes.items():
            if "class-attribute" not in member.labels or not isinstance(member.value, ExprAttribute):
                continue
            path = member.value.canonical_path
            if path.startswith("latentia.") and (target := cls.modules_collection[path]).is_function:
                parts = {part: getattr(target, part) for part in ("parameters", "returns", "docstring")}
                cls.set_member(name, Function(name, lineno=member.lineno, **parts))
