// Shows, follows and searches a log. A line is only ever set as text.

/** @typedef {{label?: string | null, text: string, isNote?: boolean, hasFailed?: boolean}} Line */

const MOST_LINES = 20000;
const RECONNECT_MILLIS = 2000;

/** @param {Element} section */
export function showLog(section) {
  const log = section.querySelector(".log");
  const [search, follow] = ["input[type=search]", "input[name=follow]"].map((it) => section.querySelector(it));
  const count = section.querySelector(".count");
  if (!(log instanceof HTMLElement && search instanceof HTMLInputElement && count)) return;
  const isFollowing = () => follow instanceof HTMLInputElement && follow.checked;
  let dropped = 0;

  /** @param {Iterable<Element>} rows */
  const filter = (rows) => {
    const needle = search.value.toLowerCase();
    for (const row of rows) row.toggleAttribute("hidden", !row.textContent?.toLowerCase().includes(needle));
    const all = log.childElementCount;
    const matches = search.value ? `${log.querySelectorAll(":scope > :not([hidden])").length} of ` : "";
    count.textContent = `${matches}${all} lines${dropped ? `, after ${dropped} that were dropped` : ""}`;
    if (isFollowing()) log.scrollTop = log.scrollHeight;
  };

  /** @param {Line[]} lines */
  const append = (lines) => {
    const rows = lines.map(toRow);
    log.append(...rows);
    for (; log.childElementCount > MOST_LINES; dropped++) log.firstElementChild?.remove();
    filter(rows);
  };

  search.addEventListener("input", () => filter(log.children));
  follow?.addEventListener("input", () => filter([]));
  // Scrolling back means that the user wants to read.
  log.addEventListener("wheel", (event) => {
    if (event.deltaY < 0 && follow instanceof HTMLInputElement) follow.checked = false;
  });
  const cause = log.querySelector(".cause");
  if (cause instanceof HTMLElement) log.scrollTop = cause.offsetTop - log.clientHeight * 0.7;
  const clear = () => {
    log.replaceChildren();
    dropped = 0;
  };
  if (log.dataset.source) keepReading(log.dataset.source, clear, append);
}

/**
 * @param {Line} line
 * @returns {HTMLElement}
 */
function toRow({ label, text, isNote }) {
  const row = document.createElement("div");
  if (label) row.append(Object.assign(document.createElement("b"), { textContent: `${label} ` }));
  row.append(text);
  row.classList.toggle("note", isNote === true);
  return row;
}

/**
 * A browser opens only six connections to a server, so a hidden tab gives up its own.
 * @param {string} url
 * @param {() => void} clear
 * @param {(lines: Line[]) => void} append
 */
async function keepReading(url, clear, append) {
  for (;;) {
    const stop = new AbortController();
    document.addEventListener("visibilitychange", () => stop.abort(), { signal: stop.signal });
    try {
      if (!document.hidden) return await read(url, stop.signal, clear, append);
    } catch {
      // The banner says if the server is gone.
    } finally {
      stop.abort();
    }
    await new Promise((resolve) => setTimeout(resolve, RECONNECT_MILLIS));
  }
}

/**
 * @param {string} url
 * @param {AbortSignal} signal
 * @param {() => void} clear
 * @param {(lines: Line[]) => void} append
 */
async function read(url, signal, clear, append) {
  const reply = await fetch(url, { signal });
  if (!reply.ok || !reply.body) throw new Error(reply.statusText);
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  clear();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop() ?? "";
    /** @type {Line[]} */
    const parsed = lines.map((line) => JSON.parse(line));
    append(parsed);
    if (parsed.at(-1)?.hasFailed) throw new Error("the server cannot read the log");
  }
}
