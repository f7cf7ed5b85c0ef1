"""A ``gallery`` directive: thumbnails that link to pages, each being a figure of its page.

Each line holds a page, the number of one of its figures counted from 1, and a caption.
"""

from pathlib import Path

from docutils import nodes
from sphinx.util import logging
from sphinx.util.docutils import SphinxDirective

logger = logging.getLogger(__name__)


class gallery(nodes.General, nodes.Element):
    """Stands for the thumbnails until every page has been read, and its figures drawn."""


class Gallery(SphinxDirective):
    has_content = True

    def run(self):
        return [gallery(cards=[line.split(maxsplit=2) for line in self.content if line])]


def _figures(env, page):
    """Return a page's figures. The plot directive repeats each for formats other than HTML."""
    figures = {}
    for image in env.get_doctree(page).findall(nodes.image):
        figures.setdefault(Path(image["uri"]).stem, image)
    return list(figures.values())


def _add_thumbnails(app, doctree, docname):
    for node in list(doctree.findall(gallery)):
        grid = nodes.container(classes=["gallery"])
        for page, number, caption in node["cards"]:
            figures = _figures(app.env, page) if page in app.env.found_docs else []
            if not 1 <= int(number) <= len(figures):
                logger.warning("The page %s has no figure %s.", page, number, location=docname)
                continue
            figure = figures[int(number) - 1]
            thumbnail = nodes.image(uri=figure["uri"], candidates=figure["candidates"], alt="")
            link = nodes.reference(
                internal=True, refuri=app.builder.get_relative_uri(docname, page)
            )
            link += nodes.inline("", "", thumbnail, nodes.Text(caption))
            grid += nodes.paragraph("", "", link)
        node.replace_self(grid)


def setup(app):
    app.add_node(gallery)
    app.add_directive("gallery", Gallery)
    app.connect("doctree-resolved", _add_thumbnails)
    return {"parallel_read_safe": True}
