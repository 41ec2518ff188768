"""The page at `/`: its files, and the events that it shows a transcript from."""

from collections.abc import AsyncIterator
from importlib.resources import files

from whisperdec.export.html_page import VIEWER
from whisperdec.export.json_file import document
from whisperdec.pipeline.recording.state import Update
from whisperdec.server.forms import SUBTITLES
from whisperdec.server.replies import Json, plain
from whisperdec.transcript import Transcript

_OWN = files("whisperdec.server") / "static"
FILES = {
    "/": (_OWN / "page.html", "text/html"),
    "/page/page.js": (_OWN / "page.js", "text/javascript"),
    "/page/page.css": (_OWN / "page.css", "text/css"),
    "/page/icon.svg": (_OWN / "icon.svg", "image/svg+xml"),
    "/page/viewer.js": (VIEWER / "viewer.js", "text/javascript"),
    "/page/viewer.css": (VIEWER / "viewer.css", "text/css"),
}


async def events(updates: AsyncIterator[Update]) -> AsyncIterator[Json]:
    """Yield parts for `Viewer.append`. The last has the subtitles, so nothing is kept here."""
    async for update in updates:
        if isinstance(transcript := update.outcome, Transcript):
            subtitles = {format: transcript.render(format) for format in SUBTITLES}
            yield document(transcript) | {"segments": [], "subtitles": subtitles}
        else:
            yield {"segments": plain(update.segments), "fraction": update.fraction}
