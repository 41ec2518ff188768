"""A checkpoint on a device, and the loops that all calls and threads share."""

import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, lru_cache, partial, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

from whisperdec.audio.detector import CPU
from whisperdec.decoding.loop import Loop, Work
from whisperdec.errors import OptionError
from whisperdec.model.checkpoint import Checkpoint
from whisperdec.model.loading import batch_size_for, build_network, choose_device, choose_precision
from whisperdec.model.network import Network
from whisperdec.model.threads import Threads, usable_cores
from whisperdec.model.wav2vec2.network import Wav2Vec2
from whisperdec.options import Hardware, Options
from whisperdec.outputs import Inputs, open_trace
from whisperdec.pipeline import schedule
from whisperdec.pipeline.ctc_aligner import CtcAligner
from whisperdec.pipeline.live import Live
from whisperdec.pipeline.plan import Plan
from whisperdec.pipeline.prompting import Prompter
from whisperdec.pipeline.recording import Input, Recording, Update
from whisperdec.pipeline.reference import Reference
from whisperdec.pipeline.traits import Traits
from whisperdec.pipeline.windowed import Windowed
from whisperdec.tokenizer import Tokenizer

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])
Updates = Generator[Update, None, None]

READERS = 8
"""Recordings that are read at once, each on a thread, to keep CUDA graphs fed."""


class Engine:
    def __init__(
        self, name: str | Path | None, hardware: Hardware, task: str | None = None
    ) -> None:
        """With no `name`, take the best model for the device and the task."""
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
            self.traits = Traits.of(self.name, self.network, self.tokenizer)
        wav2vec2 = partial(Wav2Vec2, device=self.device, int8=self.precision == "int8")
        self._wav2vec2 = lru_cache(maxsize=1)(wav2vec2)
        self._loops, self._choosing = lru_cache(maxsize=2)(_new_loop), threading.Lock()

    def updates(
        self, sources: Iterable[Input], options: Options, sample_rate: int | None = None
    ) -> Updates:
        """The stream of segments, progress and outcomes that the other calls draw on."""
        turns = self.turns(sources, options, sample_rate)
        return self.threads_for(options).driving(update for update in turns if update)

    def turns(
        self, sources: Iterable[Input], options: Options, sample_rate: int | None = None
    ) -> Generator[Update | None, None, None]:
        """`updates`, with None after each small piece of work, for one thread to serve many."""
        reference = options.preset == "reference"
        plan: Plan = Reference(self.prompter(options)) if reference else self.windowed(options)
        return self._turns(sources, sample_rate, plan, self.loop(options))

    def open_live(self, options: Options, sample_rate: int) -> Live:
        return Live(self.prompter(options), self.loop(options), sample_rate)

    def perform(self, works: Sequence[Work[T]], options: Options) -> list[T]:
        """Run jobs on the shared loop, and wait for them all."""
        loop, owner = self.loop(options), object()
        with loop.threads.working(), ExitStack() as unfinished:
            tasks = [loop.submit(work, owner) for work in works]
            for task in tasks:
                unfinished.callback(task.cancel)
            while not all(task.done() for task in tasks):
                loop.advance()
            return [task.result() for task in tasks]

    def loop(self, options: Options) -> Loop:
        """Calls share a loop if they need the same network and the same size of cache."""
        threads, lanes = self.threads_for(options), max(options.beams, options.best_of)
        with threads.working(), self._choosing:
            return self._loops(self.network_for(options), threads, options.batch_size, lanes)

    def threads_for(self, options: Options) -> Threads:
        reference = options.preset == "reference"
        return replace(self.threads, kind=self.device.type) if reference else self.threads

    def network_for(self, options: Options) -> Network:
        return self._float32_network if options.preset == "reference" else self.network

    def prompter(self, options: Options) -> Prompter:
        return Prompter(self.tokenizer, options, self.traits)

    def windowed(self, options: Options) -> Windowed:
        prompter = self.prompter(options)
        with self.threads.working():
            aligner = CtcAligner(prompter, self._wav2vec2) if options.aligner == "ctc" else None
        return Windowed(prompter, aligner, self.device if self._overlaps else CPU)

    @property
    def _overlaps(self) -> bool:
        return self.network.runner.steady

    def _turns(
        self, sources: Iterable[Input], sample_rate: int | None, plan: Plan, loop: Loop
    ) -> Generator[Update | None, None, None]:
        options, trace = plan.prompter.options, None
        with ExitStack() as files:
            if options.trace:
                inputs = Inputs([options.hotwords_file, *self._checkpoint.sources])
                trace = files.enter_context(open_trace(Path(options.trace), inputs))
            recordings = (Recording(s, sample_rate, plan, trace, self._overlaps) for s in sources)
            turns = schedule.run(recordings, loop, READERS if self._overlaps else 1)
            yield from loop.threads.driving(turns)

    @cached_property
    def _float32_network(self) -> Network:
        if self.precision == "float32":
            return self.network
        if self._hardware.precision:
            raise OptionError(f"the reference preset runs in float32, not {self.precision}")
        return self._build("float32", cuda_graphs=False)


def on_own_threads(method: Method) -> Method:
    """For a method of an engine that uses torch or the network outside the loop."""

    @wraps(method)
    def run(engine: Engine, /, *arguments: Any, **keywords: Any) -> Any:
        with engine.threads.working():
            return method(engine, *arguments, **keywords)

    return cast(Method, run)


def _new_loop(network: Network, threads: Threads, slots: int | None, lanes: int) -> Loop:
    return Loop(network, threads, slots or batch_size_for(network, lanes), lanes)
