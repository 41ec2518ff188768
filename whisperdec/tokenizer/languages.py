"""The languages that Whisper knows, by code and by name."""

import re
from difflib import get_close_matches

from whisperdec.errors import OptionError

# In the order of their tokens. The last, Cantonese, came with large-v3.
LANGUAGES = {
    "en": "english", "zh": "chinese", "de": "german", "es": "spanish", "ru": "russian",
    "ko": "korean", "fr": "french", "ja": "japanese", "pt": "portuguese", "tr": "turkish",
    "pl": "polish", "ca": "catalan", "nl": "dutch", "ar": "arabic", "sv": "swedish",
    "it": "italian", "id": "indonesian", "hi": "hindi", "fi": "finnish", "vi": "vietnamese",
    "he": "hebrew", "uk": "ukrainian", "el": "greek", "ms": "malay", "cs": "czech",
    "ro": "romanian", "da": "danish", "hu": "hungarian", "ta": "tamil", "no": "norwegian",
    "th": "thai", "ur": "urdu", "hr": "croatian", "bg": "bulgarian", "lt": "lithuanian",
    "la": "latin", "mi": "maori", "ml": "malayalam", "cy": "welsh", "sk": "slovak", "te": "telugu",
    "fa": "persian", "lv": "latvian", "bn": "bengali", "sr": "serbian", "az": "azerbaijani",
    "sl": "slovenian", "kn": "kannada", "et": "estonian", "mk": "macedonian", "br": "breton",
    "eu": "basque", "is": "icelandic", "hy": "armenian", "ne": "nepali", "mn": "mongolian",
    "bs": "bosnian", "kk": "kazakh", "sq": "albanian", "sw": "swahili", "gl": "galician",
    "mr": "marathi", "pa": "punjabi", "si": "sinhala", "km": "khmer", "sn": "shona", "yo": "yoruba",
    "so": "somali", "af": "afrikaans", "oc": "occitan", "ka": "georgian", "be": "belarusian",
    "tg": "tajik", "sd": "sindhi", "gu": "gujarati", "am": "amharic", "yi": "yiddish", "lo": "lao",
    "uz": "uzbek", "fo": "faroese", "ht": "haitian creole", "ps": "pashto", "tk": "turkmen",
    "nn": "nynorsk", "mt": "maltese", "sa": "sanskrit", "lb": "luxembourgish", "my": "myanmar",
    "bo": "tibetan", "tl": "tagalog", "mg": "malagasy", "as": "assamese", "tt": "tatar",
    "haw": "hawaiian", "ln": "lingala", "ha": "hausa", "ba": "bashkir", "jw": "javanese",
    "su": "sundanese", "yue": "cantonese",
}  # fmt: skip

# Other names, and the ISO codes that Whisper spells differently.
_ALIASES = {
    "burmese": "my", "castilian": "es", "farsi": "fa", "filipino": "tl", "flemish": "nl",
    "haitian": "ht", "jv": "jw", "letzeburgesch": "lb", "mandarin": "zh", "moldavian": "ro",
    "moldovan": "ro", "nb": "no", "panjabi": "pa", "pushto": "ps", "sinhalese": "si",
    "valencian": "ca",
}  # fmt: skip

_CODES = {spelling: code for code, name in LANGUAGES.items() for spelling in (code, name)}
_CODES |= _ALIASES
_CHINESE_TAG = re.compile(r"(zh|yue)(?=[-_])(?:[-_](han[st]))?(?:[-_](cn|hk|mo|my|sg|tw))?")


def chinese_subtags(tag: str) -> tuple[str, str | None, str | None] | None:
    """The language, script and region of a tag such as zh-TW or zh_Hant_HK, in lower case."""
    match = _CHINESE_TAG.fullmatch(tag.strip().lower())
    return (match[1], match[2], match[3]) if match else None


def language_code(name_or_code: str) -> str:
    """Whisper's code for a language's code, name or alias, or a Chinese tag, in any case."""
    if subtags := chinese_subtags(name_or_code):
        return subtags[0]
    spelling = name_or_code.strip().lower()
    if spelling in _CODES:
        return _CODES[spelling]
    # Of a locale such as pt-BR, only the first part can match.
    close = get_close_matches(spelling.replace("_", "-").partition("-")[0], _CODES, n=1)
    advice = f"did you mean {close[0]!r}?" if close else "give a code or a name, like de or German"
    raise OptionError(f"unknown language {name_or_code!r}; {advice}")
