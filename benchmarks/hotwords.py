"""What hotwords mend, harm and cost, when most of the list is never spoken."""

import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Annotated, NamedTuple

import jiwer
import typer

import whisperdec
from benchmarks.manifest import Recording, read_manifest
from benchmarks.scoring import units

# Places, plants, creatures and tools: rare, and spread over the alphabet as names are.
UNSPOKEN = """
Aarhus Abidjan Anchorage Antofagasta Ashgabat Bandung Bialystok Bougainville Brzeg Bydgoszcz
Cagliari Chattanooga Chisinau Coelacanth Cuernavaca Daegu Debrecen Diplodocus Djibouti Dubrovnik
Echinacea Eindhoven Erzurum Esbjerg Fianarantsoa Forsythia Fukuoka Gaborone Gdynia Grafana
Guayaquil Haarlem Helsingborg Hermosillo Hyderabad Iguanodon Innsbruck Iqaluit Irkutsk Jaipur
Jonkoping Jyvaskyla Kaunas Keflavik Kisangani Kubernetes Launceston Leeuwarden Lilongwe Ljubljana
Maastricht Marrakesh Memcached Mogadishu Nagoya Nginx Nijmegen Nouakchott Oaxaca Olomouc
Ouagadougou Paramaribo Plovdiv Poughkeepsie Prometheus Pterodactyl Qingdao Quetzaltenango Rabaul
Reykjavik Rovaniemi Samarkand Schenectady Stavanger Stegosaurus Szczecin Tallahassee Tegucigalpa
Terraform Theodosia Timisoara Trondheim Ulaanbaatar Ushuaia Valparaiso Veracruz Vientiane Wagga
Waukesha Whangarei Windhoek Wroclaw Xalapa Xiamen Yamoussoukro Yellowknife Yogyakarta Zaragoza
Zermatt Zwolle
""".split()  # noqa: SIM905


class Errors(NamedTuple):
    names: int
    """Spoken names that are not written."""
    others: float
    """Edits per 100 other words."""


def errors(recordings: Sequence[Recording], texts: Sequence[str], names: Sequence[str]) -> Errors:
    rare = set(units(" ".join(names), "en"))
    missed = edits = length = 0
    for recording, text in zip(recordings, texts, strict=True):
        said, heard = (units(each, recording.language) for each in (recording.text, text))
        length += sum(word not in rare for word in said)
        for run in jiwer.process_words(" ".join(said), " ".join(heard)).alignments[0]:
            if run.type == "insert":
                edits += run.hyp_end_idx - run.hyp_start_idx
            elif run.type != "equal":
                wrong = said[run.ref_start_idx : run.ref_end_idx]
                missed += sum(word in rare for word in wrong)
                edits += sum(word not in rare for word in wrong)
    return Errors(missed, 100 * edits / length)


def compare(
    folder: Annotated[Path, typer.Argument(help="A folder that holds a manifest.jsonl.")],
    names: Annotated[str, typer.Argument(help="Names that are spoken in it, with commas.")],
    model: str = "base",
    rounds: int = 3,
) -> None:
    """Transcribe with and without hotwords, in turns."""
    recordings, spoken, loaded = read_manifest(folder), names.split(","), whisperdec.load(model)
    lists = {"without": [], "with": [*spoken, *UNSPOKEN[:100]]}
    loaded.transcribe(recordings[0].path)
    seconds: dict[str, list[float]] = {label: [] for label in lists}
    found = {}
    for _ in range(rounds):
        for label, hotwords in lists.items():
            start, paths = time.perf_counter(), [recording.path for recording in recordings]
            results = loaded.transcribe_many(
                paths, language=recordings[0].language, hotwords=hotwords
            )
            texts = [result.text for result in results]
            seconds[label].append(time.perf_counter() - start)
            found[label] = errors(recordings, texts, spoken)
    for label, (missed, others) in found.items():
        taken = median(seconds[label])
        print(f"{label}: {missed} names missed, WER of the rest {others:.2f}, {taken:.1f} s")


if __name__ == "__main__":
    typer.run(compare)
