"""Writing a file so that no reader, and no interruption, ever finds half of it."""

import os
import shutil
from pathlib import Path

# Names in these stand for open descriptors, even when the shell has pointed one at a file.
_DESCRIPTOR_FOLDERS = (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))


def write_atomically(path: Path, text: str) -> None:
    """Replace the file that `path` leads to. Pipes and devices are written in place."""
    # Only JSON can still hold a lone surrogate, and this is how JSON escapes one.
    data = text.encode(errors="backslashreplace")
    if path.parent in _DESCRIPTOR_FOLDERS or (path.exists() and not path.is_file()):
        with path.open("ab") as stream:
            stream.write(data)
        return

    target = Path(os.path.realpath(path))
    # Not from `tempfile`, whose files only their owner can read.
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        draft.write_bytes(data)
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error  # the name the user knows
    finally:
        if draft.exists():
            draft.unlink()
