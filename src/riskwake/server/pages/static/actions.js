// Buttons that call the API, and undoing what they did. A button says what it does in `data-`:
//   method, url, body   the request
//   expects             the id of the part whose `data-version` must still hold on the server
//   reverse             the request that undoes it; for a creation, deleting what was made
//   busy, done, result  what to say meanwhile and after; `result` is the id of what says it
//   then                the page to go on to

import { markStale, refresh } from "./live.js";
import { say, sayAt } from "./toast.js";

const REPEAT_MS = 1000;
const scope = document.body.dataset.undoScope;
const undoable = JSON.parse(sessionStorage.undoable ?? "[]"); // outlasts a page, not a tab
const keep = () => (sessionStorage.undoable = JSON.stringify(undoable.slice(-100)));
const newestUndoable = () => undoable.findLastIndex((each) => each.scope === scope);
const busy = new WeakSet();

// The queue brings the next run at once, so a key that is pressed twice would mark it unread.
let deafUntil = sessionStorage.movedOn ? Date.now() + REPEAT_MS : 0;
sessionStorage.removeItem("movedOn");
addEventListener("chose", () => (deafUntil = 0));

class Unanswered extends Error {}

async function call({ method, url, body, version }) {
  const headers = { "content-type": "application/json", "if-match": version ?? "*" };
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Unanswered();
  });
  if (response.status === 401) {
    const next = location.pathname + location.search;
    location.assign(`/signin?${new URLSearchParams({ next, ended: 1 })}`);
    return new Promise(() => {});
  }
  if (response.ok) return response.headers;
  const { detail } = await response.json().catch(() => ({}));
  if (detail === undefined) throw new Unanswered(); // a proxy spoke, and cannot know
  throw new Error(response.status === 412 ? `${detail}. The page now shows how` : detail);
}

async function fail(prefix, error) {
  await refresh();
  const unknown = "The server did not answer, so it is not known whether that was done.";
  say(error instanceof Unanswered ? unknown : `${prefix}: ${error.message}.`, { failed: true });
}

function reverseOf({ url, reverse }, answer) {
  const version = answer.get("etag");
  if (answer.has("location")) return { method: "DELETE", url: answer.get("location"), version };
  if (!reverse) return null;
  const { body, ...request } = JSON.parse(reverse);
  return { url, ...request, body: JSON.stringify(body), version };
}

export async function perform(button) {
  if (busy.has(button) || button.ariaDisabled) return;
  if (Date.now() < deafUntil) {
    deafUntil = Date.now() + REPEAT_MS;
    return say("Taken as a repeat, and ignored: this is the next run.", { undo: true });
  }
  const { method = "POST", url, body, expects, done, result, then, ...more } = button.dataset;
  const version = expects && `"${document.getElementById(expects).dataset.version}"`;
  busy.add(button);
  button.ariaBusy = true;
  if (more.busy) button.textContent = more.busy;
  try {
    const answer = await call({ method, url, body, version }).finally(() => markStale(button));
    const reverse = reverseOf({ url, ...more }, answer);
    if (reverse) undoable.push({ ...reverse, done, scope, page: location.href });
    keep();
    if (then) {
      sessionStorage.movedOn = true;
      await sayAt(then, done, { undo: true });
    }
    await refresh();
    say(done ?? document.getElementById(result).textContent, { undo: Boolean(reverse) });
  } catch (error) {
    await fail("Not done", error);
  }
  busy.delete(button);
  button.ariaBusy = null;
}

/** Only what was done to this run, or in this queue: never what is out of sight. */
export async function undo() {
  if (!scope) return;
  if (newestUndoable() < 0) return say("Nothing to undo here.");
  const [last] = undoable.splice(newestUndoable(), 1);
  try {
    await call(last);
    keep();
    const message = [`Undone: ${last.done}`, { undo: newestUndoable() >= 0 }];
    if (last.page !== location.href) await sayAt(last.page, ...message);
    await refresh();
    say(...message);
  } catch (error) {
    if (error instanceof Unanswered) undoable.push(last);
    keep();
    await fail("Not undone", error);
  }
}
