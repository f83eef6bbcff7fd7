// The keyboard, and the queue's cursor. Every page also works without this.
"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const rows = () => all("tr[data-item]");
const cursor = () => document.querySelector("tr.cursor");
const ticked = () => all("#queue [name=item]:checked");

// While a verdict or a page is on its way, a key would act on what is about to be replaced.
let busy = false;
// The row that a key decides is ticked only for as long as that takes.
let borrowed = null;

function moveTo(row, focus = true) {
  if (!row) return;
  cursor()?.classList.remove("cursor");
  row.classList.add("cursor");
  if (!focus) return;
  row.querySelector(".row-link").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function step(by) {
  const row = rows()[rows().indexOf(cursor()) + by];
  if (row) moveTo(row);
  else document.querySelector(by > 0 ? "a[rel=next]" : "a[rel=prev]")?.click();
}

function placeCursor() {
  if (cursor()) return;
  const wanted = new URLSearchParams(location.search).get("cursor");
  const first = Number(document.getElementById("queue")?.dataset.first ?? 0);
  const row = rows().find((each, at) => each.dataset.item === wanted || String(first + at) === wanted);
  moveTo(row ?? rows()[0], document.activeElement === document.body);
}

function showSelection() {
  const count = ticked().length;
  document.getElementById("selected")?.replaceChildren(`${count} selected`);
}

function say(message) {
  const toast = Object.assign(document.createElement("div"), { className: "toast error", textContent: message });
  document.getElementById("toasts").replaceChildren(toast);
}

const inList = {
  j: () => step(1),
  n: () => step(1),
  k: () => step(-1),
  o: () => cursor().querySelector(".row-link").click(),
  x: () => cursor().querySelector("[name=item]")?.click(),
};

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("textarea, select, input:not([type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const target = all("[data-key]").find((each) => each.dataset.key.split(" ").includes(event.key));
  const move = cursor() && inList[event.key];
  if (!move && !target) return;
  event.preventDefault();
  if (busy) return;
  if (move) return move();
  if (event.repeat) return; // A key that is held down must not decide a whole page.
  if (target.matches("input, textarea")) return target.focus();
  if (target.form?.id === "queue" && !ticked().length) {
    borrowed = cursor().querySelector("[name=item]");
    if (!borrowed) return;
    borrowed.checked = true;
    target.form.classList.add("by-key");
  }
  busy = target.matches("nav a");
  target.click();
});

document.addEventListener("change", (event) => {
  if (event.target.id === "every") for (const box of all("#queue [name=item]")) box.checked = event.target.checked;
  showSelection();
});

document.addEventListener("focusin", (event) => moveTo(event.target.closest("tr[data-item]"), false));

document.addEventListener("submit", (event) => {
  if (busy) return event.preventDefault();
  busy = true;
}, true);

// Rows leave the page one by one, so that nothing else moves when the ranking changes.
document.addEventListener("decided", () => {
  const leaving = ticked().map((box) => box.closest("tr"));
  const staying = rows().filter((row) => !leaving.includes(row));
  const below = rows().slice(rows().indexOf(cursor())).find((row) => staying.includes(row));
  for (const row of leaving) row.remove();
  const first = Number(document.getElementById("queue").dataset.first);
  all("#queue .row-link").forEach((link, at) => (link.search = link.search.replace(/\bat=\d+/, `at=${first + at}`)));
  document.getElementById("every").checked = false;
  moveTo(below ?? staying.at(-1));
});

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  if (detail.requestConfig.verb !== "post") return;
  busy = Boolean(detail.xhr.getResponseHeader("HX-Redirect"));
  if (borrowed) borrowed.checked = false;
  borrowed = null;
  detail.elt.classList.remove("by-key");
  if (!detail.successful) {
    const isJson = detail.xhr.getResponseHeader("Content-Type") === "application/json";
    say(isJson ? JSON.parse(detail.xhr.response).error : "Orderwatch did not answer. Reload to see what was saved.");
  } else if (!busy && !all("#queue tr[data-item]").length) {
    htmx.ajax("GET", location.href, { target: "#results", select: "#results", swap: "outerHTML" });
  }
});

document.addEventListener("htmx:afterSettle", placeCursor);
window.addEventListener("pageshow", () => {
  busy = false;
  showSelection();
});
placeCursor();
