// A transcript beside its sound. `Viewer` is the entry point, and viewer.css goes with it.
// Text reaches the page only as text nodes, never as markup.

const DETAIL_SECONDS = 30; // shown in the close-up waveform
const NEAR_SECONDS = 5; // past a mark, for which it still counts as the one being checked
const ROWS_A_BLOCK = 40;
const SPEEDS = [0.5, 0.75, 1, 1.25, 1.5, 2];
const SEEK_ERROR = 0.002; // A player may report a little less than the time it was sent to.

// A browser can decode only a whole file, in memory, so a long one gets no computed waveform.
const MAX_DECODED_SECONDS = 3600;
const MAX_DECODED_BYTES = 2 ** 29;

export class Viewer {
  #audio = element("audio");
  #text;
  #whole;
  #detail;
  #ui;
  #doubtful;
  #marks = []; // doubtful words and skipped spans, in order
  #peaks = null;
  #duration = 0;
  #frame = 0;
  #lifetime = new AbortController();

  /** Fill `root`, which needs a height. A word less probable than `doubtful` is marked. */
  constructor(root, { title = "", doubtful = 0.5 } = {}) {
    this.#doubtful = doubtful;
    this.#text = new TextPane((word) => this.#playFrom(word));
    this.#whole = new Strip("wd-whole", (time) => this.seek(time));
    this.#detail = new Strip("wd-detail", (time) => this.seek(time));
    this.#ui = this.#controls();
    this.#makeSlider(this.#whole.element);

    const head = element(
      "header",
      { className: "wd-head" },
      element("h1", { hidden: !title }, element("bdi", {}, title)),
      this.#detail.element,
      this.#whole.element,
      element("div", { className: "wd-controls" }, ...Object.values(this.#ui)),
    );
    root.classList.add("wd-viewer");
    root.replaceChildren(head, this.#text.element, this.#audio);
    this.#listen(root);
    this.#redraw();
  }

  /** Add a transcript or any part of one, shaped as in whisperdec's JSON, in any order. */
  append({ segments = [], skipped = [], notices = [], duration = 0 }) {
    const rows = [
      ...segments.filter(({ text }) => text.trim()).map((s) => spokenRow(s, this.#doubtful)),
      ...skipped.map(skippedRow),
    ].sort((a, b) => a.start - b.start);
    for (const row of rows) {
      this.#text.add(row);
      for (const word of row.words) if (word.mark) insert(this.#marks, word);
      duration = Math.max(duration, row.end);
    }
    for (const notice of notices) this.#text.notify(notice);
    this.#duration = Math.max(this.#duration, duration);
    this.#redraw();
  }

  /**
   * Play a Blob or File. `peaks` is `{rate, values}`: `rate` amplitudes a second, on any scale.
   * Without them the browser works them out. The promise resolves when that is over.
   */
  async setAudio(blob, peaks = null) {
    URL.revokeObjectURL(this.#audio.src);
    const url = (this.#audio.src = URL.createObjectURL(blob));
    this.#peaks = null;
    this.#redraw();
    peaks ??= await measurePeaks(blob).catch(() => null);
    if (url !== this.#audio.src) return; // Another recording has taken its place meanwhile.
    this.#peaks = peaks && { ...peaks, top: peaks.values.reduce((a, b) => Math.max(a, b), 0) };
    this.#redraw();
  }

  /** Move the playhead to `seconds`, and bring the text there into view. */
  seek(seconds) {
    const time = clamp(seconds, 0, this.#duration);
    this.#audio.currentTime = time;
    this.#update();
    this.#text.reveal(time + SEEK_ERROR);
  }

  /** Send keys to the text, so that they scroll it and Tab goes on to its first word. */
  focus() {
    this.#text.element.focus();
  }

  /** Stop, and let go of the sound and the listeners, so that `root` can take another viewer. */
  destroy() {
    this.#lifetime.abort();
    cancelAnimationFrame(this.#frame);
    URL.revokeObjectURL(this.#audio.src);
    this.#audio.removeAttribute("src");
    this.#audio.load();
    this.#audio.parentElement?.replaceChildren();
  }

  #controls() {
    const button = (text, onclick, more) =>
      element("button", { type: "button", onclick, ...more }, text);
    const speed = element(
      "select",
      { ariaLabel: "Speed", onchange: () => (this.#audio.playbackRate = Number(speed.value)) },
      ...SPEEDS.map((value) => element("option", { value, selected: value === 1 }, `${value}×`)),
    );
    return {
      play: button("Play", () => this.#toggle(), { className: "wd-play" }),
      clock: element("span", { className: "wd-clock" }),
      speed,
      next: button("Next doubt", () => this.#playMark(1)),
    };
  }

  #makeSlider(strip) {
    Object.assign(strip, { role: "slider", tabIndex: 0, ariaLabel: "Position", ariaValueMin: 0 });
    const steps = { ArrowLeft: -5, ArrowDown: -5, ArrowRight: 5, ArrowUp: 5 };
    Object.assign(steps, { PageDown: -60, PageUp: 60, Home: -Infinity, End: Infinity });
    strip.onkeydown = (event) => {
      if (!(event.key in steps) || isChord(event)) return;
      event.preventDefault();
      this.seek(this.#audio.currentTime + steps[event.key]);
    };
  }

  #listen(root) {
    const { signal } = this.#lifetime;
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal });
    for (const type of ["play", "pause", "emptied", "timeupdate"]) {
      on(this.#audio, type, () => this.#update());
    }
    on(this.#audio, "durationchange", () => {
      const { duration } = this.#audio;
      if (Number.isFinite(duration)) this.append({ duration });
    });
    on(this.#audio, "error", () => this.#text.notify("this browser cannot play the recording"));
    on(matchMedia("(prefers-color-scheme: dark)"), "change", () => this.#redraw());
    on(root, "keydown", (event) => this.#shortcut(event));
    // Until something has the focus, keys go to the body.
    on(document.body, "keydown", (event) => {
      if (event.target === document.body) this.#shortcut(event);
    });
    const sizes = new ResizeObserver(() => this.#redraw());
    sizes.observe(root);
    signal.onabort = () => sizes.disconnect();
  }

  #shortcut(event) {
    if (isChord(event) || event.target.matches("select")) return;
    if (event.key === " " && !event.target.matches("button")) this.#toggle();
    else if (event.key.toLowerCase() === "n") this.#playMark(event.shiftKey ? -1 : 1, true);
    else return;
    event.preventDefault();
  }

  #toggle() {
    if (this.#audio.paused) this.#play();
    else this.#audio.pause();
  }

  #play() {
    // A refusal is either a pause that came first, or an error that has its own notice.
    this.#audio.play().catch(() => {});
  }

  #playFrom(word) {
    this.seek(word.start);
    this.#play();
  }

  /** Go to the next or the previous mark, and round again from the other end. */
  #playMark(step, focus = false) {
    const marks = this.#marks;
    if (!marks.length) return;
    // Playback soon runs past several marks, so count from the last one while it is near.
    const time = this.#audio.currentTime;
    const { cursor } = this.#text;
    const near = cursor?.mark && time + SEEK_ERROR >= cursor.start && time < cursor.end + NEAR_SECONDS;
    const ahead = countUpTo(marks, time - SEEK_ERROR);
    const index = near ? marks.indexOf(cursor) + step : ahead + Math.min(step, 0);
    const mark = marks.at(index % marks.length);
    this.#playFrom(mark);
    this.#text.setCursor(mark, focus);
  }

  #redraw() {
    this.#detail.element.hidden = this.#duration <= 2 * DETAIL_SECONDS;
    this.#ui.next.disabled = !this.#marks.length;
    this.#ui.play.disabled = !this.#audio.src;
    this.#whole.stale = this.#detail.stale = true;
    this.#soon();
  }

  #soon() {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#update());
  }

  #update() {
    const { currentTime: time, paused } = this.#audio;
    const page = Math.floor(time / DETAIL_SECONDS) * DETAIL_SECONDS;
    this.#whole.show(0, this.#duration, time, this.#peaks, this.#marks);
    this.#detail.show(page, page + DETAIL_SECONDS, time, this.#peaks, this.#marks);
    this.#text.highlight(paused && !time ? -1 : time + SEEK_ERROR);

    const position = `${clock(time)} / ${clock(this.#duration)}`;
    if (setText(this.#ui.clock, position)) {
      Object.assign(this.#whole.element, {
        ariaValueMax: Math.floor(this.#duration),
        ariaValueNow: Math.floor(time),
        ariaValueText: position,
      });
    }
    setText(this.#ui.play, paused ? "Play" : "Pause");
    // `timeupdate` comes four times a second, which would miss short words.
    if (!paused) this.#soon();
  }
}

/** Notices and rows. One word, the cursor, is a tab stop, and the arrow keys move it. */
class TextPane {
  cursor = null;
  #rows = [];
  #lanes = new Map(); // rows that cannot overlap, so that a search finds the one at a time
  #words = new WeakMap(); // by the element that plays them
  #playing = [];
  #followed = null;
  #notices = element("ul", { className: "wd-notices", ariaLabel: "Notices", ariaLive: "polite" });
  #list = element("section", { ariaLabel: "Transcript" });
  element = element(
    "div",
    { className: "wd-body", tabIndex: -1 },
    this.#notices,
    help(),
    this.#list,
  );

  constructor(play) {
    this.#list.onclick = ({ target }) => {
      const word = this.#words.get(target.closest("p > *, .wd-meta"));
      if (!word || !getSelection().isCollapsed) return; // Dragging selects text.
      play(word);
      this.setCursor(word, true);
    };
    this.#list.onkeydown = (event) => {
      if (isChord(event) || event.shiftKey) return;
      const next = this.#neighbour(event.key);
      if (event.key === "Enter") play(this.cursor);
      else if (next) this.setCursor(next, true);
      else return;
      event.preventDefault();
    };
  }

  notify(notice) {
    if ([...this.#notices.children].some((item) => item.textContent === notice)) return;
    this.#notices.append(element("li", {}, notice));
  }

  add(row) {
    const next = this.#rows[insert(this.#rows, row) + 1];
    if (next) next.element.before(row.element);
    else this.#lastBlock().append(row.element);

    if (!this.#lanes.has(row.lane)) this.#lanes.set(row.lane, []);
    insert(this.#lanes.get(row.lane), row);
    for (const word of row.words) this.#words.set(word.element, Object.assign(word, { row }));
    this.#words.set(row.element.firstChild, row.words[0]);
    if (!this.cursor) this.setCursor(row.words[0], false);
  }

  setCursor(word, focus) {
    const previous = this.cursor;
    this.cursor = word;
    Object.assign(word.element, { tabIndex: 0, role: "button" });
    if (focus) {
      word.element.focus({ preventScroll: true });
      this.#scrollTo(word);
    }
    if (previous && previous !== word) {
      for (const name of ["tabindex", "role"]) previous.element.removeAttribute(name);
    }
  }

  highlight(time) {
    const playing = [...this.#lanes.values()]
      .map((rows) => wordAt(rows, time))
      .filter((word) => word && time < word.end);
    const fresh = playing.filter((word) => !this.#playing.includes(word));
    for (const word of this.#playing) if (!playing.includes(word)) word.element.ariaCurrent = null;
    for (const word of fresh) word.element.ariaCurrent = "true";
    this.#playing = playing;

    if (!fresh.length) return;
    // Someone who has scrolled away from the voice is reading, and is left in peace.
    if (!this.#followed || this.#inView(this.#followed, 0)) this.#scrollTo(fresh[0]);
    this.#followed = fresh[0];
  }

  reveal(time) {
    const word = this.#playing[0] ?? wordAt(this.#rows, time) ?? this.#rows[0]?.words[0];
    if (word) this.#scrollTo(word);
    this.#followed = word;
  }

  #lastBlock() {
    const last = this.#list.lastChild;
    if (last && last.childElementCount < ROWS_A_BLOCK) return last;
    return this.#list.appendChild(element("div", { className: "wd-block" }));
  }

  #neighbour(key) {
    const { row, element: node } = this.cursor;
    const rows = this.#rows;
    const [before, after] = [-1, 1].map((step) => rows[rows.indexOf(row) + step]?.words);
    const index = row.words.indexOf(this.cursor);
    const along = [row.words[index - 1] ?? before?.at(-1), row.words[index + 1] ?? after?.[0]];
    if (getComputedStyle(node).direction === "rtl") along.reverse();
    return {
      ArrowLeft: along[0],
      ArrowRight: along[1],
      ArrowUp: before?.[0],
      ArrowDown: after?.[0],
      Home: rows[0].words[0],
      End: rows.at(-1).words.at(-1),
    }[key];
  }

  #inView(word, margin) {
    const { top, bottom } = word.element.getBoundingClientRect();
    const pane = this.element.getBoundingClientRect();
    return bottom > pane.top + margin && top < pane.bottom - margin;
  }

  #scrollTo(word) {
    if (!this.#inView(word, 40)) word.element.scrollIntoView({ block: "center" });
  }
}

/** A stretch of the waveform, with its marks and the playhead. */
class Strip {
  stale = true;
  #canvas = element("canvas");
  #playhead = element("div", { className: "wd-playhead" });
  #start = 0;
  #end = 0;

  constructor(name, seek) {
    const strip = element("div", { className: `wd-strip ${name}` }, this.#canvas, this.#playhead);
    const scrub = ({ clientX }) => {
      const { left, width } = strip.getBoundingClientRect();
      // Short of the very end, which belongs to the next stretch.
      const share = clamp(clientX - left, 0, width - 0.5) / width;
      seek(this.#start + share * (this.#end - this.#start));
    };
    strip.onpointerdown = (event) => {
      if (event.button) return;
      strip.setPointerCapture(event.pointerId);
      scrub(event);
    };
    strip.onpointermove = (event) => strip.hasPointerCapture(event.pointerId) && scrub(event);
    this.element = strip;
  }

  show(start, end, time, peaks, marks) {
    if (this.element.hidden || end <= start) return;
    if (this.stale || start !== this.#start || end !== this.#end) {
      [this.#start, this.#end, this.stale] = [start, end, false];
      this.#draw(peaks, marks);
    }
    this.#playhead.style.left = `${clamp((time - start) / (end - start), 0, 1) * 100}%`;
  }

  #draw(peaks, marks) {
    const canvas = this.#canvas;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const use = (colour) => (pen.fillStyle = style.getPropertyValue(colour));
    const scale = width / (this.#end - this.#start);
    const boxes = (kind) =>
      marks
        .filter(({ mark, start, end }) => mark === kind && end >= this.#start && start < this.#end)
        .map(({ start, end }) => [(start - this.#start) * scale, (end - start) * scale]);

    const room = height - 5; // The rest is for the doubtful words' underlines.
    use("--wave");
    for (let x = 0; x < width; x++) {
      const from = this.#start + x / scale;
      const size = Math.max(room * loudness(peaks, from, from + 1 / scale), 1);
      pen.fillRect(x, (room - size) / 2, 1, size);
    }

    const doubts = boxes("doubt");
    use("--doubt");
    // Over hours a word is thinner than a pixel, and the underlines' density is what shows.
    const least = clamp(width / doubts.length / 4, 0.1, 2);
    for (const [x, size] of doubts) pen.fillRect(x, height - 3, Math.max(size, least), 3);
    pen.globalCompositeOperation = "source-atop";
    for (const [x, size] of doubts) pen.fillRect(x, 0, size, room);

    pen.globalCompositeOperation = "source-over";
    const hatched = new Path2D();
    for (const [x, size] of boxes("skip")) hatched.rect(x, 0, Math.max(size, 1), room);
    use("--skip");
    pen.fill(hatched);
    pen.clip(hatched);
    pen.strokeStyle = use("--wave");
    for (let x = 0; x < width + room; x += 8) {
      pen.moveTo(x, 0);
      pen.lineTo(x - room, room);
    }
    pen.stroke();
  }
}

// A row is {start, end, lane, element, words}, and a word {start, end, element, mark}.
// A skipped span, or a segment without word times, is a row of one word.

function spokenRow(segment, doubtful) {
  const { start, end, text, language, channel } = segment;
  const timed = segment.words?.length ? segment.words : [{ word: text, start, end }];
  const line = element("p", { dir: "auto", lang: language ?? "" });
  const words = [];
  for (const { word, probability, ...times } of timed) {
    const bare = word.trim();
    if (word !== word.trimStart()) line.append(" ");
    if (!bare) continue;
    const doubt = (probability ?? 1) < doubtful;
    const node = doubt
      ? element("mark", { title: `${Math.floor(probability * 100)}% sure` }, bare)
      : element("span", {}, bare);
    line.append(node);
    if (word !== word.trimEnd()) line.append(" ");
    words.push({ start: times.start, end: times.end, element: node, mark: doubt && "doubt" });
  }
  return { start, end, words, lane: `speech ${channel}`, element: rowElement(segment, line) };
}

function skippedRow(span) {
  const { start, end, reason, text, channel } = span;
  const node = element("span", {}, `Skipped ${(end - start).toFixed(1)} s: ${reason}`);
  if (text?.trim()) node.append(" ", element("q", {}, element("bdi", {}, text.trim())));
  const row = rowElement(span, element("p", {}, node));
  row.classList.add("wd-skipped");
  const words = [{ start, end, element: node, mark: "skip" }];
  return { start, end, words, lane: `skip ${channel}`, element: row };
}

function rowElement({ start, channel }, line) {
  const meta = element("div", { className: "wd-meta" }, element("span", {}, clock(start)));
  if (channel) {
    meta.append(element("b", {}, `Channel ${channel}`));
    meta.style.setProperty("--channel", channel);
  }
  return element("div", { className: "wd-row" }, meta, line);
}

function help() {
  const keys = "Space plays and pauses, arrows and Enter pick a word, N finds the next doubt.";
  return element(
    "p",
    { className: "wd-help" },
    "Click a word to hear it. Check what is ",
    element("mark", {}, "doubtful"),
    " or ",
    element("span", { className: "wd-hatched" }, "skipped"),
    ". ",
    element("span", { className: "wd-keys" }, keys),
  );
}

/** From 0 to 1: the mean peak between two times, on a scale that keeps quiet speech visible. */
function loudness(peaks, from, to) {
  if (!peaks?.top) return 0;
  const first = Math.floor(from * peaks.rate);
  const stop = Math.max(Math.floor(to * peaks.rate), first + 1);
  let sum = 0;
  for (let i = first; i < stop; i++) sum += peaks.values[i] ?? 0;
  return Math.sqrt(sum / (stop - first) / peaks.top);
}

async function measurePeaks(blob) {
  if (blob.size > MAX_DECODED_BYTES || (await durationOf(blob)) > MAX_DECODED_SECONDS) return null;
  const [rate, sampleRate] = [50, 8000];
  const sound = await new OfflineAudioContext(1, 1, sampleRate).decodeAudioData(
    await blob.arrayBuffer(),
  );
  const values = new Float32Array(Math.ceil(sound.duration * rate));
  for (let channel = 0; channel < sound.numberOfChannels; channel++) {
    const samples = sound.getChannelData(channel);
    for (let i = 0; i < samples.length; i++) {
      const place = Math.floor((i * rate) / sampleRate);
      values[place] = Math.max(values[place], Math.abs(samples[i]));
    }
  }
  return { rate, values };
}

function durationOf(blob) {
  const probe = element("audio", { preload: "metadata", src: URL.createObjectURL(blob) });
  return new Promise((resolve, reject) => {
    // A browser's own recordings state no length.
    probe.onloadedmetadata = () => resolve(Number.isFinite(probe.duration) ? probe.duration : 0);
    probe.onerror = reject;
  }).finally(() => URL.revokeObjectURL(probe.src));
}

/** The last word to start by `time`, in rows that are in order. */
function wordAt(rows, time) {
  const words = rows[countUpTo(rows, time) - 1]?.words;
  return words?.[Math.max(countUpTo(words, time) - 1, 0)];
}

/** How many of the items, which are in order, start by `time`. */
function countUpTo(items, time) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (items[middle].start <= time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Put an item in its place among items that are in order, and return the place. */
function insert(items, item) {
  const index = countUpTo(items, item.start);
  items.splice(index, 0, item);
  return index;
}

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Returns whether the text was another. */
function setText(node, text) {
  const changed = node.textContent !== text;
  if (changed) node.textContent = text;
  return changed;
}

/** M:SS, with hours only once there are any. */
function clock(seconds) {
  const whole = Math.floor(seconds);
  const parts = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  const padded = parts.map((part) => String(part).padStart(2, "0")).join(":");
  return padded.replace(/^(00:)?0?/, "");
}

function clamp(value, least, most) {
  return Math.min(Math.max(value, least), most);
}

function isChord({ altKey, ctrlKey, metaKey }) {
  return altKey || ctrlKey || metaKey;
}
