"""The optional dependencies, and what to say when one is missing."""

from importlib.util import find_spec

from whisperdec.errors import WhisperdecError

_MODULES = {
    "live": ["sounddevice"],
    "ray": ["ray"],
    "server": ["fastapi", "uvicorn", "python_multipart", "websockets", "prometheus_client"],
}


def require(extra: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise WhisperdecError(f'this needs the {extra} extra: pip install "whisperdec[{extra}]"')
