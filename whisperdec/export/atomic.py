"""Writing a text whole or not at all."""

from pathlib import Path

from whisperdec.drafts import drafting, naming

# Names in these stand for open descriptors, even when the shell has pointed one at a file.
_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def write_atomically(path: Path, text: str) -> None:
    """Replace the file that `path` leads to. Pipes and devices are written in place."""
    # Only JSON can still hold a lone surrogate, and this is how JSON escapes one.
    data = text.encode(errors="backslashreplace")
    if is_stream(path):
        with naming(path), path.open("ab") as stream:
            stream.write(data)
    else:
        with drafting(path, make_folder=False) as draft:
            draft.write_bytes(data)


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or the like, which can be read or written only once."""
    try:
        return path.parent in _DESCRIPTOR_FOLDERS or path.is_fifo() or path.is_char_device()
    except OSError:  # Opening it will tell why.
        return False
