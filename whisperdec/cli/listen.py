"""`whisperdec listen`"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Annotated, Literal

import typer

from whisperdec.caption import Caption, transcript_of
from whisperdec.cli.console import complain, print_json, printable
from whisperdec.cli.flags import ModelName, with_flags
from whisperdec.errors import AudioError, OptionError
from whisperdec.extras import require
from whisperdec.layout import Layout
from whisperdec.options import Hardware, Options
from whisperdec.wordbreak import ends_sentence

EXAMPLES = """Examples:

whisperdec listen -m base -o meeting.srt

ffmpeg -re -i talk.mp4 -ac 1 -ar 16000 -f s16le - | whisperdec listen - -f jsonl"""

PCM_RATE = 16_000
_FILE_HEADERS = (b"RIFF", b"fLaC", b"OggS", b"ID3", b"FORM", b"\x1a\x45\xdf\xa3")


@with_flags
def listen(
    source: Annotated[
        str | None,
        typer.Argument(
            help="- for 16 kHz mono 16-bit PCM on standard input, or an input device's name or "
            "number. Default: the microphone."
        ),
    ] = None,
    model: ModelName = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", help="A subtitle or transcript file to save.")
    ] = None,
    format: Annotated[
        Literal["txt", "jsonl"],
        typer.Option("--output-format", "-f", help="jsonl prints each confirmed piece."),
    ] = "txt",
    *,
    options: Annotated[
        Options,
        "language",
        "initial_prompt",
        "hotwords",
        "hotwords_file",
        "hotword_boost",
        "ban",
        "encoding",
    ],
    layout: Layout,
    hardware: Hardware,
) -> None:
    """Caption live audio until it ends or you press Ctrl-C."""
    from whisperdec.archive.inputs import STANDARD_STREAM
    from whisperdec.cli.paths import check_encoding, check_outputs, files_behind, plan, refuse_early
    from whisperdec.export import PAGE
    from whisperdec.files.provenance import Origin

    check_encoding(options)
    read = files_behind(model, options)
    (target,) = plan([STANDARD_STREAM], output, None, layout, also_read=read)
    refuse_early([target], options)
    if PAGE in target.outputs:
        raise OptionError("a page needs the recording, which listen does not keep")
    origin = target.origin
    if source != STANDARD_STREAM:
        require("live")
        origin = Origin(f"the microphone on {time.ctime()}")
    check_outputs(target, origin)

    kept: list[Caption] = []
    with ExitStack() as stack:
        # The microphone opens first, so that what is said while the model loads is not lost.
        if source == STANDARD_STREAM:
            pieces, rate = _standard_input(), PCM_RATE
        else:
            from whisperdec.audio.microphone import microphone

            pieces, rate = stack.enter_context(microphone(source, complain))

        from whisperdec.pipeline.live.captioning import captions
        from whisperdec.pipeline.model import Model

        live = Model(model, hardware).open_live(options, rate)
        stop = stack.enter_context(_stopping())
        show = _print_json if format == "jsonl" else stack.enter_context(_text_display())
        try:
            for caption in captions(live, pieces, stop):
                kept += [caption] if output and caption.confirmed else []
                show(caption)
        finally:
            # A source that failed at once must not cost the user an earlier file of that name.
            if live.time:
                transcript = transcript_of(kept, live.time)
                target.deliver(partial(target.render, transcript, layout=layout), origin)


def _standard_input() -> Iterator[bytes]:
    # Unbuffered, so that no lock is held by a thread that may still be waiting at exit.
    pieces: Iterable[bytes] = iter(partial(os.read, sys.stdin.fileno(), 2**16), b"")
    if (first := next(iter(pieces), b"")).startswith(_FILE_HEADERS):
        raise AudioError("standard input holds an audio file, not raw PCM: use transcribe for it")
    yield from chain([first], pieces)


@contextmanager
def _stopping() -> Iterator[threading.Event]:
    """Yield an event that the first SIGINT or SIGTERM sets. A second has its usual effect.

    That gives the last words time to be confirmed.
    """
    stop = threading.Event()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def finish(*_: object) -> None:
        stop.set()
        for number, handler in usual.items():
            signal.signal(number, handler)

    for number in usual:
        signal.signal(number, finish)
    try:
        yield stop
    finally:
        finish()


def _print_json(caption: Caption) -> None:
    if caption.confirmed:
        print_json({"text": caption.text, "start": caption.start, "end": caption.end})


@contextmanager
def _text_display() -> Iterator[Callable[[Caption], None]]:
    """A line for each sentence. On a terminal, provisional text follows the last, dimmed."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console, line = Console(highlight=False), ""

    def show(caption: Caption) -> None:
        nonlocal line
        for word in caption.words if caption.confirmed else ():
            line += printable(word.word)
            if ends_sentence(word.word):
                console.print(Text(line.lstrip()), soft_wrap=True)
                line = ""
        provisional = "" if caption.confirmed else printable(caption.text)
        view.update(Text.assemble(line.lstrip(), (provisional, "dim")), refresh=True)

    try:
        with Live(console=console, auto_refresh=False, transient=True) as view:
            yield show
    finally:
        if line:
            console.print(Text(line.lstrip()), soft_wrap=True)
