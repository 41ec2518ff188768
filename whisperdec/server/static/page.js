// Sends a file or a recording to the server, and hands the transcript to the viewer as it comes.

import { Viewer } from "./viewer.js";

const ui = Object.fromEntries(
  Array.from(document.querySelectorAll("[id]"), (element) => [element.id, element]),
);
const downloads = [ui.srt, ui.vtt];
let headers = {}; // The key is kept only here, so it goes with the tab.
let viewer, upload, recorder, refused;

function say(text, failed = false) {
  ui.status.textContent = text;
  ui.status.classList.toggle("failed", failed);
}

async function call(path, options) {
  const response = await fetch(path, { headers, ...options }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  ui.login.hidden = response.status !== 401;
  if (response.ok) return response;
  if (response.status === 401) {
    ui.key.focus();
    throw new Error(headers.Authorization ? "that key is wrong" : "this server needs its API key");
  }
  const reply = await response.json().catch(() => null); // A proxy's errors are not JSON.
  throw new Error(reply?.error?.message ?? `the server answered ${response.status}`);
}

function fail({ message }) {
  say(`${message[0].toUpperCase()}${message.slice(1)}.`, true);
}

async function* eventsOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part; !(part = await reader.read()).done; ) {
    const events = (rest + part.value).split("\n\n");
    rest = events.pop();
    for (const event of events) yield JSON.parse(event.slice("data: ".length));
  }
}

function show(file) {
  viewer?.destroy();
  viewer = new Viewer(document.querySelector("main"), { title: file.name });
  viewer.setAudio(file);
  for (const link of downloads) {
    URL.revokeObjectURL(link.href);
    link.hidden = true;
  }
}

function offer(subtitles, name) {
  for (const link of downloads) {
    link.href = URL.createObjectURL(new Blob([subtitles[link.id]]));
    link.download = `${name.replace(/\.[^.]*$/, "")}.${link.id}`;
    link.hidden = false;
  }
}

async function transcribe(file) {
  upload?.abort();
  const own = (upload = new AbortController());
  const body = new FormData();
  body.append("file", file);
  show(file);
  say("Transcribing…");
  ui.progress.removeAttribute("value");
  ui.progress.hidden = ui.cancel.hidden = false;
  refused = null;
  try {
    const response = await call("page/transcript", { method: "POST", body, signal: own.signal });
    for await (const event of eventsOf(response)) {
      own.signal.throwIfAborted();
      if (event.error) throw new Error(event.error.message);
      viewer.append(event);
      if (event.fraction) ui.progress.value = event.fraction;
      if (event.subtitles) {
        if (event.text) offer(event.subtitles, file.name);
        return say(event.text ? "Done." : "No speech was found.");
      }
    }
    throw new Error("the server stopped before the end");
  } catch (error) {
    if (upload !== own) return; // Another file has taken its place.
    if (own.signal.aborted) return say("Cancelled.");
    if (!ui.login.hidden) refused = file;
    fail(error);
  } finally {
    if (upload === own) ui.progress.hidden = ui.cancel.hidden = true;
  }
}

async function record() {
  if (!navigator.mediaDevices) throw new Error("browsers record only on localhost or over HTTPS");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch((error) => {
    throw new Error(`the microphone cannot be used (${error.message})`);
  });
  recorder = new MediaRecorder(stream);
  recorder.ondataavailable = ({ data }) => {
    for (const track of stream.getTracks()) track.stop();
    setRecording(false);
    transcribe(new File([data], "Recording", { type: data.type }));
  };
  recorder.start();
  setRecording(true);
  say("Recording…");
}

function setRecording(on) {
  ui.record.textContent = on ? "Stop" : "Record";
  ui.record.classList.toggle("recording", on);
}

ui.record.onclick = async () => {
  if (recorder?.state === "recording") return recorder.stop();
  ui.record.disabled = true; // while the browser asks for permission
  await record().catch(fail);
  ui.record.disabled = false;
};
ui.cancel.onclick = () => upload.abort();
ui.choose.onclick = () => ui.file.click();
ui.file.onchange = () => {
  if (ui.file.files.length) transcribe(ui.file.files[0]);
  ui.file.value = ""; // so that the same file can be chosen again
};
ui.login.onsubmit = (event) => {
  event.preventDefault();
  headers = { Authorization: `Bearer ${ui.key.value}` };
  ui.key.value = "";
  call("v1/models").then(() => (refused ? transcribe(refused) : say("")), fail);
};

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    const [file] = event.dataTransfer.files;
    if (type === "drop" && file) transcribe(file);
  });
}

call("v1/models").catch(fail);
