"""`whisperdec detect-language`"""

from typing import Annotated

import typer

from whisperdec.cli.console import complain, print_json, printable
from whisperdec.cli.flags import Inputs, ModelName, Report, with_flags
from whisperdec.errors import AudioError
from whisperdec.layout import Layout
from whisperdec.options import Hardware, Options

EXAMPLES = """Examples:

whisperdec detect-language calls/

whisperdec detect-language call.wav -l en,de -f json"""


@with_flags
def detect_language(
    inputs: Inputs,
    model: ModelName = None,
    format: Report = "txt",
    *,
    options: Annotated[Options, "language", "audio_track", "clip_timestamps"],
    hardware: Hardware,
) -> None:
    """Print the language of each recording's first speech, with its probability."""
    from whisperdec.cli.paths import plan, refuse_early

    targets = plan(inputs, None, None, Layout())
    refuse_early(targets, options)

    from whisperdec.pipeline.model import Model

    loaded, failed = Model(model, hardware), False
    for source in (target.source for target in targets):
        try:
            chances = loaded.detect_language(source, **options.given)
        except AudioError as error:
            complain(error)
            failed = True
            continue
        language, chance = next(iter(chances.items()), (None, 0.0))
        if format == "json":
            print_json({"audio": source, "language": language, "probabilities": chances})
        else:
            print(language or "none", f"{chance:.3f}", printable(source), sep="\t", flush=True)
    raise typer.Exit(int(failed))
