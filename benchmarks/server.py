"""The server's rate, its fairness to short requests, and what a long run leaves behind."""

import json
import random
import time
from base64 import b64encode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum, auto
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import numpy as np
import typer
from typer import Argument, Option
from websockets.sync.client import connect

import whisperdec
from benchmarks.manifest import Recording, read_manifest
from benchmarks.server_process import HOST, Server, encoded, form, serving, wait_until
from whisperdec.audio.chunks import Samples
from whisperdec.audio.source import SAMPLE_RATE, Audio

CLIP_SECONDS = 5
SOAK_MIX = {
    "good": 50,
    "streamed": 12,
    "not audio": 8,
    "cut short": 5,
    "wrong option": 5,
    "left while sending": 7,
    "left while waiting": 8,
    "left a socket": 5,
}


class Trial(StrEnum):
    rate = auto()
    fairness = auto()
    soak = auto()


def main(
    folder: Annotated[Path, Argument(help="A folder that holds a manifest.jsonl.")],
    trial: Trial,
    model: Annotated[str, Option(help="A Whisper size, such as tiny or base.")] = "base",
    limit: Annotated[int | None, Option(min=1, help="Recordings to take from the folder.")] = None,
    longest: Annotated[float, Option(help="Leave out recordings of more seconds.")] = np.inf,
    clients: Annotated[int, Option(min=1, help="For rate and soak.")] = 16,
    rounds: Annotated[int, Option(min=1, help="For rate: turns that each side takes.")] = 3,
    minutes: Annotated[float, Option(help="For fairness: the long upload's length.")] = 60,
    requests: Annotated[int, Option(min=1, help="For soak.")] = 1000,
) -> None:
    """Start a server on loopback, and put it through one trial. This needs Linux."""
    recordings = [each for each in read_manifest(folder) if each.duration <= longest][:limit]
    with serving(model) as server:
        if trial is Trial.rate:
            rate(server, recordings, model, clients, rounds)
        elif trial is Trial.fairness:
            fairness(server, recordings, minutes)
        else:
            soak(server, recordings, clients, requests)
        wait_until(server.is_idle)
        slots = server.metric("whisperdec_slots_in_use")
        print(f"Afterwards: {slots:.0f} slots in use, {server.open_files()} uploads open")
        print("Its log:", server.log.read_text(), sep="\n", end="")


def rate(server: Server, recordings: list[Recording], name: str, clients: int, rounds: int) -> None:
    """The two sides take turns, so that a change in the machine's speed falls on both."""
    model, paths = whisperdec.load(name), [recording.path for recording in recordings]
    seconds = sum(recording.duration for recording in recordings)

    def ask(path: Path) -> bytes:
        return server.transcribe(path.read_bytes(), response_format="verbose_json").body

    model.transcribe(paths[0])
    serial, shares = list(map(ask, paths)), []
    for _ in range(rounds):
        start = time.perf_counter()
        texts = [transcript.text.lstrip() for transcript in model.transcribe_many(paths)]
        middle = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            replies = list(pool.map(ask, paths))
        direct, served = seconds / (middle - start), seconds / (time.perf_counter() - middle)
        shares.append(served / direct)
        same = sum(map(bytes.__eq__, replies, serial))
        agree = sum(json.loads(r)["text"] == t for r, t in zip(replies, texts, strict=True))
        print(
            f"transcribe_many {direct:.1f}x, {clients} clients {served:.1f}x; of {len(paths)} "
            f"replies, {same} equal the serial ones and {agree} have transcribe_many's text"
        )
    print(f"The server keeps {median(shares):.0%} of the rate")


def fairness(server: Server, recordings: list[Recording], minutes: float) -> None:
    speech = np.concatenate([_samples(recording) for recording in recordings])
    clip = encoded(speech[: CLIP_SECONDS * SAMPLE_RATE])

    def timed() -> float:
        start = time.perf_counter()
        assert server.transcribe(clip).status == 200
        return time.perf_counter() - start

    print(f"Alone: {timed():.2f} s the first time, then {timed():.2f} s")
    with server.begin(form(encoded(np.resize(speech, round(minutes * 60 * SAMPLE_RATE))))):
        start = time.perf_counter()
        for pause in (0, 0.5, 1, 2, 3, 4, 5, 6):
            time.sleep(pause)
            if not server.metric("whisperdec_queue"):
                print("The long upload has finished")
                break
            moment, slots = time.perf_counter() - start, server.metric("whisperdec_slots_in_use")
            print(f"Sent {moment:4.1f} s in, with {slots:2.0f} slots in use: {timed():.2f} s")


def soak(server: Server, recordings: list[Recording], clients: int, requests: int) -> None:
    files = [recording.path.read_bytes() for recording in recordings]
    outcomes = Counter[tuple[str, str]]()
    with ThreadPoolExecutor(clients) as pool:
        results = pool.map(partial(_any_request, server, files), range(requests))
        for done, outcome in enumerate(results, 1):
            outcomes[outcome] += 1
            if done % max(requests // 10, 1) == 0:
                megabytes = server.metric("process_resident_memory_bytes") / 1e6
                print(f"After {done:5} requests: {megabytes:.0f} MB", flush=True)
    for (kind, status), number in sorted(outcomes.items()):
        print(f"{kind:20}{status:>8}{number:6}")


def _any_request(server: Server, files: list[bytes], seed: int) -> tuple[str, str]:
    """The kind of request that was made, and its status."""
    rng = random.Random(seed)
    (kind,), audio = rng.choices(list(SOAK_MIX), list(SOAK_MIX.values())), rng.choice(files)
    fields = {"response_format": rng.choice(["json", "text", "srt", "vtt", "verbose_json"])}
    match kind:
        case "streamed":
            fields = {"stream": "true", "prompt": f"Part {seed}.", "keywords[]": f"Name{seed}"}
        case "not audio":
            audio = rng.randbytes(rng.randrange(5000))
        case "cut short":
            audio = audio[: rng.randrange(len(audio))]
        case "wrong option":
            fields = rng.choice([{"language": "klingon"}, {"response_format": "diarized_json"}])
        case "left while sending" | "left while waiting":
            body = form(audio, stream=rng.choice(["true", "false"]))
            with server.begin(body, rng.randrange(len(body)) if "sending" in kind else None):
                time.sleep(rng.random())
            return kind, "none"
        case "left a socket":
            with (
                Audio(audio) as opened,
                connect(f"ws://{HOST}:{server.port}/v1/realtime") as socket,
            ):
                for block in opened.blocks():
                    pcm = b64encode((block.clip(-1, 1) * 32767).astype("<i2").tobytes()).decode()
                    socket.send(json.dumps({"type": "input_audio_buffer.append", "audio": pcm}))
                time.sleep(rng.random())
            return kind, "none"
    return kind, str(server.transcribe(audio, **fields).status)


def _samples(recording: Recording) -> Samples:
    with Audio(recording.path) as audio:
        return np.concatenate(list(audio.blocks()))


if __name__ == "__main__":
    typer.run(main)
