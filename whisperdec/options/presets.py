"""Each preset as a bundle of values. Code asks for a value, and never for a preset's name."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Preset:
    beams: int = 1
    conditions: bool = False
    """Whether a window is prompted with the text before it, unless the user says."""
    lasting_prompt: bool = True
    """Whether the initial prompt serves every window that has no such text."""
    cuts_at_pauses: bool = True
    """Whether to cut at pauses.

    Otherwise a window starts where the last one's timestamps ended, and words get no times.
    """
    merges_frames: bool = True
    own_timestamp_rules: bool = True
    """Whether to add the two rules that openai-whisper lacks."""
    follows_checkpoint: bool = True
    """Whether a fine-tune's own settings hold."""
    one_chinese_script: bool = True
    precision: str | None = None
    """What the network must run in, whatever the model was loaded with."""
    refuses: tuple[str, ...] = ()
    """The options that it cannot honour."""


PRESETS = {
    "default": Preset(),
    "accurate": Preset(beams=5, merges_frames=False),
    "reference": Preset(
        conditions=True,
        lasting_prompt=False,
        cuts_at_pauses=False,
        merges_frames=False,
        own_timestamp_rules=False,
        follows_checkpoint=False,
        one_chinese_script=False,
        precision="float32",
        refuses=("words", "aligner", "multilingual", "stop", "guards"),
    ),
}
