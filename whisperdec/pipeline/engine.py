"""A checkpoint on a device, and the loops that all calls and threads share."""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import lru_cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from whisperdec.decoding.loop import Loop
from whisperdec.errors import OptionError
from whisperdec.files.outputs import Inputs, open_trace
from whisperdec.model.checkpoints.checkpoint import Checkpoint
from whisperdec.model.loading import batch_size_for, build_network, choose_device, choose_precision
from whisperdec.model.network import Network
from whisperdec.model.threads import Threads, usable_cores
from whisperdec.model.wav2vec2.network import Wav2Vec2
from whisperdec.options import Hardware, Options
from whisperdec.pipeline import schedule
from whisperdec.pipeline.live.stream import Live
from whisperdec.pipeline.recording.plan import Plan
from whisperdec.pipeline.recording.reference import Reference
from whisperdec.pipeline.recording.state import Input, Recording, Update
from whisperdec.pipeline.recording.windowed import Windowed
from whisperdec.pipeline.window.ctc_aligner import CtcAligner
from whisperdec.pipeline.window.prompting import Prompter
from whisperdec.pipeline.window.traits import Traits
from whisperdec.tokenizer import Tokenizer

Method = TypeVar("Method", bound=Callable[..., Any])
Updates = Generator[Update, None, None]


class Engine:
    def __init__(
        self, name: str | Path | None, hardware: Hardware, task: str | None = None
    ) -> None:
        """Load a checkpoint. With no `name`, take the best model for the device and the task."""
        self.device = choose_device(hardware.device)
        self.precision = choose_precision(hardware.precision, self.device)
        kind = "int8" if self.precision == "int8" else self.device.type
        self.threads = Threads(hardware.threads or usable_cores(), kind)
        on_cuda = "large-v3" if task == "translate" else "turbo"
        self.name = name or (on_cuda if self.device.type == "cuda" else "small")
        self._hardware = hardware
        self._checkpoint = Checkpoint.open(self.name)
        self.config = self._checkpoint.config
        self.tokenizer = Tokenizer.from_folder(self._checkpoint.vocabulary, self.config.vocab_size)
        self._build = partial(
            build_network, self._checkpoint, self.device, cuda_graphs=hardware.cuda_graphs
        )
        with self.threads.working():
            self.network = self._build(self.precision)
        self._other_network = lru_cache(maxsize=1)(partial(self._build, cuda_graphs=False))
        wav2vec2 = partial(Wav2Vec2, device=self.device, int8=self.precision == "int8")
        self._wav2vec2 = lru_cache(maxsize=1)(wav2vec2)
        self._loops, self._choosing = lru_cache(maxsize=2)(_new_loop), threading.Lock()
        self.traits = Traits.of(self.name, Loop(self.network, self.threads, 1), self.tokenizer)

    def updates(
        self, sources: Iterable[Input], options: Options, sample_rate: int | None = None
    ) -> Updates:
        """Yield the segments, progress and outcomes from which the public calls are built."""
        turns = self.turns(sources, options, sample_rate)
        return self.threads_for(options).driving(update for update in turns if update)

    def turns(
        self, sources: Iterable[Input], options: Options, sample_rate: int | None = None
    ) -> Generator[Update | None, None, None]:
        """Like `updates`, with None after each small unit of work, so one thread can serve many."""
        at_pauses = options.bundle.cuts_at_pauses
        plan: Plan = self.windowed(options) if at_pauses else Reference(self.prompter(options))
        return self._turns(sources, sample_rate, plan, self.loop(options))

    def open_live(self, options: Options, sample_rate: int) -> Live:
        return Live(self.prompter(options), self.loop(options), sample_rate)

    def loop(self, options: Options) -> Loop:
        """The loop for `options`. Calls share one if they need the same network and cache size."""
        threads, lanes = self.threads_for(options), max(options.beams, options.best_of)
        with threads.working(), self._choosing:
            return self._loops(self.network_for(options), threads, options.batch_size, lanes)

    def threads_for(self, options: Options) -> Threads:
        own = options.bundle.precision in (None, self.precision)
        return self.threads if own else replace(self.threads, kind=self.device.type)

    def network_for(self, options: Options) -> Network:
        if (precision := options.bundle.precision or self.precision) == self.precision:
            return self.network
        if self._hardware.precision:
            raise OptionError(
                f"the {options.preset} preset runs in {precision}, not {self.precision}"
            )
        return self._other_network(precision)

    def prompter(self, options: Options) -> Prompter:
        return Prompter(self.tokenizer, options, self.traits)

    def windowed(self, options: Options) -> Windowed:
        prompter = self.prompter(options)
        with self.threads.working():
            aligner = CtcAligner(prompter, self._wav2vec2) if options.aligner == "ctc" else None
        return Windowed(prompter, aligner)

    def _turns(
        self, sources: Iterable[Input], sample_rate: int | None, plan: Plan, loop: Loop
    ) -> Generator[Update | None, None, None]:
        options, trace = plan.prompter.options, None
        with ExitStack() as files:
            if options.trace:
                inputs = Inputs([options.hotwords_file, *self._checkpoint.sources])
                trace = files.enter_context(open_trace(Path(options.trace), inputs))
            readers = loop.network.pacing.readers
            recordings = (Recording(s, sample_rate, plan, trace, bool(readers)) for s in sources)
            turns = schedule.run(recordings, loop, max(readers, 1))
            yield from loop.threads.driving(turns)


def on_own_threads(method: Method) -> Method:
    """Decorate a method that uses torch outside the loop, to give it the engine's threads."""

    @wraps(method)
    def run(engine: Engine, /, *arguments: Any, **keywords: Any) -> Any:
        with engine.threads.working():
            return method(engine, *arguments, **keywords)

    return cast(Method, run)


def _new_loop(network: Network, threads: Threads, slots: int | None, lanes: int) -> Loop:
    return Loop(network, threads, slots or batch_size_for(network, lanes), lanes)
