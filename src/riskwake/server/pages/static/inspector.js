// Clicks, keys and forms of all the pages.

import { perform, undo } from "./actions.js";
import { refresh, setParameter } from "./live.js";
import { choose, move, settled } from "./steps.js";

const MOVES = { j: 1, k: -1 };
const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60], ["second", 1]];
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
let turn = Promise.resolve();
let typing;

/** In the order of the keys, so that a quick "j d" labels the step that j moved to. */
const inTurn = (work) => (turn = turn.then(work).catch(reportError));

function activate(control) {
  if ("undo" in control.dataset) return undo();
  if (control.dataset.url) return perform(control);
  return control.matches("input") ? control.focus() : control.click();
}

addEventListener("click", (event) => {
  const button = event.target.closest("button[data-url], button[data-undo]");
  // By a double click's second half, the button may stand for something else.
  if (button) return event.detail > 1 || activate(button);
  const step = event.target.closest("[data-step]");
  if (step && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    choose(step.dataset.step);
  }
});

addEventListener("keydown", (event) => {
  const { key, target } = event;
  const typed = target.matches("select, input:not([type=range])");
  if (typed || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = () => document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (key in MOVES) {
    inTurn(() => void move(MOVES[key]));
  } else if (control() && !event.repeat) {
    event.preventDefault();
    inTurn(async () => (await settled()) && control() && activate(control()));
  }
});

function soon(work) {
  clearTimeout(typing);
  typing = setTimeout(work, 150);
}

function addressOf(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  return query.size ? `${form.action}?${query}` : form.action;
}

function filter(form) {
  history.replaceState(null, "", addressOf(form));
  soon(() => refresh());
}

addEventListener("input", ({ target }) => {
  if (target.id === "alpha") {
    target.nextElementSibling.value = Number(target.value).toFixed(2);
    setParameter("alpha", target.value);
    soon(() => refresh());
  } else if (target.form?.matches("[data-filters]")) {
    filter(target.form);
  } else if (target.form?.matches("[data-submit-on-change]")) {
    location.assign(addressOf(target.form));
  }
});

// What was typed before this script had loaded.
for (const box of document.querySelectorAll("[data-filters] input")) {
  if (box.value !== box.defaultValue) filter(box.form);
}

function showTimes() {
  for (const time of document.querySelectorAll("time")) {
    const moment = new Date(time.dateTime);
    const age = Math.max(0, (Date.now() - moment) / 1000);
    const [unit, seconds] = UNITS.find(([, seconds]) => age >= seconds) ?? UNITS.at(-1);
    time.title = moment.toLocaleString();
    time.textContent =
      age > 7 * 86_400
        ? moment.toLocaleDateString()
        : relative.format(-Math.floor(age / seconds), unit);
  }
}

addEventListener("refreshed", showTimes);
showTimes();
