// Keeps the page current, and gives it keys. The server renders and escapes all markup.

import { showLog } from "./logs.js";

const REFRESH_MILLIS = 2000;
const TYPING_MILLIS = 120;

let latestRequest = 0;

/** @returns {Promise<void>} */
async function refresh() {
  const request = ++latestRequest;
  const reply = await fetch(location.href, { headers: { "heliostat-refresh": "true" } }).catch(() => null);
  const markup = await reply?.text().catch(() => null);
  if (request !== latestRequest) return;
  // A 403 means that another process has this port now, with another token.
  const isOffline = !markup || reply?.status === 403;
  document.getElementById("offline")?.toggleAttribute("hidden", !isOffline);
  if (!isOffline) update(new DOMParser().parseFromString(markup, "text/html"));
}

/** @param {Document} fresh */
function update(fresh) {
  showLocalTimes(fresh);
  const ids = (/** @type {Document} */ page) => [...page.querySelectorAll("[data-live]")].map((it) => it.id).join();
  // The workload has come or gone, so this is another page.
  if (ids(fresh) !== ids(document)) return location.reload();
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (next) replace(part, next);
  }
  for (const part of document.querySelectorAll("[data-live-hidden]")) {
    const isHidden = fresh.getElementById(part.id)?.hidden ?? true;
    part.toggleAttribute("hidden", isHidden && !part.querySelector("details"));
  }
}

/**
 * Keeps the user's focus, selection and open details.
 * @param {Element} part
 * @param {Element} next
 */
function replace(part, next) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && part.contains(selection.anchorNode);
  const focused = part.contains(document.activeElement) ? document.activeElement : null;
  for (const details of part.querySelectorAll("details[open][id]")) {
    next.querySelector(`#${details.id}`)?.setAttribute("open", "");
  }
  if (isSelected || focused === part || part.innerHTML === next.innerHTML) return;
  const stops = () => [...part.querySelectorAll("a, summary, pre")];
  const [place, href] = [focused ? stops().indexOf(focused) : -1, focused?.getAttribute("href")];
  part.replaceChildren(...next.childNodes);
  const successor = stops().find((it) => href && it.getAttribute("href") === href) ?? stops()[place];
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @param {Document} page */
function showLocalTimes(page) {
  for (const time of page.querySelectorAll("time")) {
    const local = new Date(time.dateTime).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
    if (time.title) time.title = local;
    else time.textContent = local;
  }
}

/** @param {HTMLFormElement} form */
function filterWhileTyping(form) {
  let timer = 0;
  const apply = () => {
    const given = [...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, `${value}`]);
    history.replaceState(null, "", `${location.pathname}?${new URLSearchParams(given)}`);
    clearTimeout(timer);
    timer = setTimeout(refresh, TYPING_MILLIS);
  };
  form.addEventListener("input", apply);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    moveInList(1);
  });
}

/** @param {number} step */
function moveInList(step) {
  const rows = [...document.querySelectorAll("a[data-row]")];
  const current = document.activeElement ? rows.indexOf(document.activeElement) : -1;
  const row = rows[Math.max(0, Math.min(rows.length - 1, current + step))];
  if (row instanceof HTMLElement) row.focus();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const target = event.target;
  const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
  if (isTyping && event.key === "Escape") target.blur();
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const search = document.querySelector("input[type=search]");
  const section = document.querySelectorAll("header nav a")[Number(event.key) - 1];
  if (event.key === "/" && search instanceof HTMLInputElement) search.focus();
  else if (event.key === "j" || event.key === "k") moveInList(event.key === "j" ? 1 : -1);
  else if (section instanceof HTMLElement) section.click();
  else return;
  event.preventDefault();
}

/** @param {HTMLButtonElement} button */
async function takeStacks(button) {
  const result = document.querySelector("#stacks .result");
  if (!result) return;
  button.disabled = true;
  result.textContent = "Taking stacks…";
  const reply = await fetch(button.dataset.stacks ?? "", { method: "POST" }).catch(() => null);
  const markup = (await reply?.text()) ?? "The stacks could not be taken.";
  result.replaceChildren(...new DOMParser().parseFromString(markup, "text/html").body.childNodes);
  button.disabled = false;
}

/** @returns {Promise<void>} */
async function keepCurrent() {
  if (!document.hidden) await refresh();
  setTimeout(keepCurrent, REFRESH_MILLIS);
}

showLocalTimes(document);
setTimeout(keepCurrent, REFRESH_MILLIS);
document.addEventListener("visibilitychange", refresh);
document.addEventListener("keydown", onKey);
for (const form of document.querySelectorAll("form")) {
  if (form.matches(".filters")) filterWhileTyping(form);
}
for (const button of document.querySelectorAll("button")) {
  if (button.dataset.stacks) button.addEventListener("click", () => takeStacks(button));
}
document.querySelectorAll("#logs").forEach(showLog);
