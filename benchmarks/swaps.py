"""How often `score` prefers the true text to the same text with one word swapped."""

import random
from pathlib import Path
from typing import Annotated

import typer

import whisperdec
from benchmarks.manifest import read_manifest


def rank(
    folder: Annotated[Path, typer.Argument(help="A folder that holds a manifest.jsonl.")],
    model: str = "base",
    seed: int = 0,
) -> None:
    """The new word is drawn from all of the folder's text, so it is mostly a common one."""
    recordings, loaded, rng = read_manifest(folder), whisperdec.load(model), random.Random(seed)
    vocabulary = [word for recording in recordings for word in recording.text.split()]
    by_logprob = by_perplexity = 0
    for recording in recordings:
        words = recording.text.split()
        place = rng.randrange(len(words))
        words[place] = rng.choice([word for word in vocabulary if word != words[place]])
        true, swapped = (
            loaded.score(recording.path, text, language=recording.language)
            for text in (recording.text, " ".join(words))
        )
        by_logprob += true.logprob > swapped.logprob
        by_perplexity += true.perplexity < swapped.perplexity
    print(f"Of {len(recordings)}: {by_logprob} by log-probability, {by_perplexity} by perplexity")


if __name__ == "__main__":
    typer.run(rank)
