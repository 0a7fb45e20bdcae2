"""Adds the pages that docs/ does not hold: the API reference, and the repository's files that the manual links to.

So a page can link to `../template.yaml`, and the link works both in the repository and on the site.
"""

import logging
import os
import posixpath
import re
from functools import cache
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
CODE_OR_LINK = re.compile(r"(?ms:^ *```.*?^ *```$)|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#\s]+)(?P<anchor>#[^)\s]*)?\)")
LANGUAGES = {".py": "python", ".yaml": "yaml", ".yml": "yaml", ".toml": "toml", ".json": "json"}
UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n\n"

log = logging.getLogger("mkdocs.hooks")


def on_files(files, config):
    pages = {}  # the site's page for each file outside docs/
    for module, names in public_names().items():
        pages[source_of(module)] = uri = api_uri(module)
        files.append(File.generated(config, uri, content=api_page(module, names)))

    def relink(text, origin, uri):
        def replace(found):
            if not found["path"]:
                return found[0]
            target = Path(os.path.normpath(origin.parent / found["path"]))
            if not (target.exists() and target.is_relative_to(ROOT)):
                return found[0]  # MkDocs reports it
            return f"]({posixpath.relpath(page_for(target), posixpath.dirname(uri) or '.')}{found['anchor'] or ''})"

        return CODE_OR_LINK.sub(replace, text)

    def page_for(target):
        if target.is_relative_to(DOCS) and not target.is_relative_to(DOCS / "site"):
            return target.relative_to(DOCS).as_posix()
        if target not in pages:
            pages[target] = uri = f"source/{target.relative_to(ROOT).as_posix().replace('.', '-')}.md"
            text = relink(read(target), target, uri) if target.suffix == ".md" else source_page(target)
            files.append(File.generated(config, uri, content=UNSEARCHED + text, inclusion=InclusionLevel.NOT_IN_NAV))
        return pages[target]

    for file in files.documentation_pages():
        if file.abs_src_path:
            file.content_string = relink(file.content_string, DOCS / file.src_uri, file.src_uri)
    return files


def on_page_content(html, page, **_):
    """Fails a strict build if a page of the API reference shows a private name, or lacks a public one."""
    for module, names in public_names().items():
        if page.file.src_uri == api_uri(module):
            public = [*names, *(f"{name}.{member}" for name in names for member in names[name] if member[0] != "_")]
            if missing := [name for name in public if f'id="{module}.{name}"' not in html]:
                log.warning("The reference of %s lacks %s", module, missing)
            if private := re.findall(r"\b_[A-Za-z]\w*", re.sub(r"<[^>]+>", "", html)):
                log.warning("The reference of %s shows %s", module, private)


def api_uri(module):
    return f"api/{module.rpartition('.')[2]}.md"


def read(path):
    return path.read_text(encoding="utf-8")


def source_page(path):
    if path.is_dir():
        names = sorted(each.name + "/" * each.is_dir() for each in path.iterdir() if each.name != "__pycache__")
        language, text = "text", "\n".join(names)
    else:
        language, text = LANGUAGES.get(path.suffix, "text"), read(path).rstrip()
    return f"# `{path.relative_to(ROOT).as_posix()}`\n\n`````{language}\n{text}\n`````\n"


def source_of(module):
    path = ROOT.joinpath(*module.split("."))
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@cache
def public_names():
    """Each module's names, and each name's members. The reference shows what surface.txt promises, and no more."""
    modules = {}
    surface = read(ROOT / "tests" / "compatibility" / "surface.txt")
    surface = re.sub(r"\(dict\)\n(    \w+\n)+", "\n    __init__\n", surface)  # a TypedDict is shown as a call
    for module, lines in re.findall(r"(?m)^# (durable_execution\S*)\n((?:.+\n)+)", surface):
        names = modules[module] = {}
        for indent, name in re.findall(r"(?m)^( *)(?:(?:class|classmethod|staticmethod|async|def) )*(\w+)", lines):
            if indent:
                names[next(reversed(names))].append(name)
            else:
                names[name] = []
    return modules


def api_page(module, names):
    parts = [f"# `{module}`", directive(module, members=False, show_root_heading=False, show_root_toc_entry=False)]
    for name in sorted(names, key=lambda name: (name.endswith(("Error", "Warning")), name[0].isupper(), name)):
        members = [member for member in names[name] if not member.startswith("_")] or False
        options = {"members": members, "inherited_members": members, "merge_init_into_class": "__init__" in names[name]}
        parts.append(directive(f"{module}.{name}", **options))
    return "\n\n".join(parts) + "\n"


def directive(path, **options):
    return f"::: {path}\n    options: {options}"
