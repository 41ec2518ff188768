"""`whisperdec serve`"""

import re
import socket
from functools import partial
from ipaddress import ip_address
from typing import Annotated

import typer

from whisperdec.cli.console import complain
from whisperdec.cli.flags import ModelName, with_flags
from whisperdec.errors import OptionError
from whisperdec.extras import require
from whisperdec.options import Hardware
from whisperdec.server.settings import Limits

EXAMPLES = """Examples:

whisperdec serve -m base --port 8000

curl localhost:8000/v1/audio/transcriptions -F file=@talk.mp3 -F response_format=srt"""

KEY_VARIABLE = "WHISPERDEC_API_KEY"


@with_flags
def serve(
    model: ModelName = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs an API key.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    api_key: Annotated[
        str | None, typer.Option(envvar=KEY_VARIABLE, help="What clients must send to be served.")
    ] = None,
    *,
    limits: Limits,
    hardware: Hardware,
) -> None:
    """Serve OpenAI's transcription API, and a page to use it from."""
    require("server")
    if api_key is not None and not re.fullmatch(r"[!-~]+", api_key):
        raise OptionError("the API key must be ASCII letters, digits or symbols, without spaces")
    with _listen(host, port, api_key) as listener:
        from whisperdec.pipeline.model import Model
        from whisperdec.server import run

        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        load = partial(Model, model, hardware)
        run.serve(listener, load, limits, api_key, partial(complain, f"listening on {url}"))


def _listen(host: str, port: int, key: str | None) -> socket.socket:
    """Open the socket. This comes before the model loads, so that a wrong address fails at once."""
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError) as error:
        raise OptionError(f"cannot listen on {host!r}: it names no address") from error
    family, *_, address = found[0]
    if not (key or ip_address(address[0]).is_loopback):
        raise OptionError(f"others can reach {host}, so set {KEY_VARIABLE} or give --api-key")
    listener = socket.create_server(address, family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Connections inherit it.
    return listener
