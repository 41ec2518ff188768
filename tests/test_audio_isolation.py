"""Only what the user named is read."""

from pathlib import Path

import av
import pytest
from recordings import TONE, assert_holds, encode, lossless, read

from whisperdec.audio.source import Audio
from whisperdec.errors import AudioError


@pytest.mark.parametrize("name", ["file:a.wav", "concat:a.wav|a.wav", "cache:a.wav"])
def test_path_is_never_a_protocol(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.wav").write_bytes(lossless(TONE))
    with pytest.raises(AudioError, match="No such file"):
        Audio(name)
    Path(name).write_bytes(encode("mp3", "libmp3lame"))
    assert_holds(read(name)[0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.ffconcat", "ffconcat version 1.0\nfile other.ts\n"),
        ("list.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_playlist_opens_no_other_file(name, text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("other.ts").write_bytes(encode("mpegts", "mp2"))
    Path(name).write_text(text)
    with av.open(name) as unguarded:
        assert unguarded.streams.audio
    for source in (name, text.encode()):
        with pytest.raises(AudioError):
            read(source)
