"""Only what the user named is read."""

import select
import socket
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


REFERENCES = {
    "list.ffconcat": "ffconcat version 1.0\nfile {target}\n",
    "list.m3u8": "#EXTM3U\n#EXT-X-TARGETDURATION:12\n#EXTINF:12,\n{target}\n#EXT-X-ENDLIST\n",
    "master.m3u8": "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\n{target}\n",
    "list.mpd": (
        '<?xml version="1.0"?><MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011">'
        '<Period><AdaptationSet mimeType="audio/mp4"><Representation id="1">'
        "<BaseURL>{target}</BaseURL></Representation></AdaptationSet></Period></MPD>"
    ),
}


@pytest.fixture
def other(tmp_path, monkeypatch):
    """A recording in the working folder that nobody names."""
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "other.ts"
    path.write_bytes(encode("mpegts", "mp2", TONE[:32_000]))
    return path


@pytest.fixture
def address():
    """The address of a listener that nobody may call."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        assert select.select([listener], [], [], 0)[0] == []


@pytest.mark.parametrize("name", ["list.ffconcat", "list.m3u8"])
def test_ffmpeg_alone_would_follow_a_playlist(name, other):
    Path(name).write_text(REFERENCES[name].format(target=other.name))
    with av.open(name) as unguarded:
        assert unguarded.streams.audio


@pytest.mark.parametrize("name", REFERENCES)
def test_playlist_opens_no_file_and_no_address(name, other, address):
    for target in (other.name, other, other.as_uri(), f"http://{address}/other.ts"):
        text = REFERENCES[name].format(target=target)
        Path(name).write_text(text)
        for source in (name, text.encode()):
            with pytest.raises(AudioError, match="it is a playlist"):
                read(source)


@pytest.mark.parametrize("scheme", ["http", "tcp", "rtsp"])
def test_name_is_never_an_address(scheme, address):
    with pytest.raises(AudioError, match="No such file"):
        Audio(f"{scheme}://{address}/other.ts")


def test_session_description_starts_no_stream(address):
    host, port = address.split(":")
    with pytest.raises(AudioError, match="known format"):
        Audio(f"v=0\r\nc=IN IP4 {host}\r\nm=audio {port} RTP/AVP 0\r\n".encode())


def referring_to(movie, name):
    """The MOV file, with its samples declared to lie in the file `name` beside it."""
    path = f"disk:{name}".encode().ljust(32, b"\0")
    alias = b"".join(
        [
            bytes(10),
            b"\x04" + b"disk".ljust(27 + 12, b"\0"),
            bytes([len(name)]) + name.encode().ljust(63 + 16, b"\0"),
            b"\x00\x01\x00\x01" + bytes(16),  # One folder up and one down: the same one.
            b"\x00\x02\x00\x20" + path + b"\xff\xff\x00\x00",
        ]
    )
    entry = (12 + len(alias)).to_bytes(4) + b"alis" + bytes(4) + alias
    data = bytearray(movie)
    start = data.rindex(b"dref") + 12
    data[start : start + 12] = entry
    for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
        at = data.rindex(box, 0, start) - 4
        data[at : at + 4] = (int.from_bytes(data[at : at + 4]) + len(entry) - 12).to_bytes(4)
    return data


def test_mov_data_reference_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    movie = encode("mov", "pcm_s16le", TONE[:32_000])
    Path("other.mov").write_bytes(movie)
    Path("named.mov").write_bytes(referring_to(movie, "other.mov"))
    with av.open(tmp_path / "named.mov", container_options={"enable_drefs": "1"}) as unguarded:
        assert next(unguarded.decode()).samples
    with pytest.raises(AudioError, match="none of its audio"):
        read("named.mov")
