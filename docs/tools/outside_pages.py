"""MkDocs hooks that add the README, the changelog and the notebooks to the site.

Links are written to work in the repository. They are redirected here to where their targets lie in the site.
"""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File
from nbconvert import MarkdownExporter

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = {
    ROOT / "README.md": "overview.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    **{path: f"notebooks/{path.stem}.md" for path in ROOT.glob("notebooks/*.ipynb")},
}
RELATIVE_LINK = re.compile(r"\[([^\[\]]*)\]\(([\w./-]+)(#[\w-]+)?\)")


def on_files(files, config):
    for source, place in PAGES.items():
        if source.suffix == ".ipynb":
            text, resources = MarkdownExporter().from_filename(str(source), {"unique_key": source.stem})
            for name, image in resources["outputs"].items():
                files.append(File.generated(config, f"notebooks/{name}", content=image))
        else:
            text = source.read_text(encoding="utf-8")
        files.append(File.generated(config, place, content=text))
    return files


def on_page_markdown(markdown, page, **_):
    here = DOCS / page.file.src_uri
    source = next((path for path, place in PAGES.items() if DOCS / place == here), here)

    def redirect(link):
        target = (source.parent / link[2]).resolve()
        if not target.exists():
            return link[0]  # a notebook's figure, or a broken link that MkDocs will report
        target = DOCS / PAGES.get(target, target)
        if not (target.is_relative_to(DOCS) and target.suffix):
            return link[1]  # source files and folders are not in the site
        return f"[{link[1]}]({Path(os.path.relpath(target, here.parent)).as_posix()}{link[3] or ''})"

    return RELATIVE_LINK.sub(redirect, markdown)
