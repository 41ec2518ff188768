"""What one client, and all of them together, may ask of the server."""

from dataclasses import dataclass
from functools import partial
from math import inf

from whisperdec.options.declaring import Checked, option

_limit = partial(option, group="Limits")


@dataclass(frozen=True)
class Limits(Checked):
    max_upload: float = _limit(500.0, "Megabytes in a request.", range=(0.01, inf))
    max_duration: float = _limit(
        10_800.0, "Seconds of audio in a file or a realtime session.", range=(1, inf)
    )
    max_queue: int = _limit(64, "Uploads and realtime sessions under way at once.", range=(1, inf))
    idle_timeout: float = _limit(
        60.0, "Seconds for which a client may stall before it is dropped.", range=(0.1, 86_400)
    )
