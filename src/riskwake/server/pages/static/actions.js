// Buttons that call the API, and undoing what they did. The stack outlasts a page, not a tab.

import { refresh } from "./live.js";

const toast = document.getElementById("toast");
const undoable = JSON.parse(sessionStorage.undoable ?? "[]");
let fading;

function say(words, { failed = false, undo = false } = {}) {
  toast.firstElementChild.textContent = words;
  toast.lastElementChild.hidden = !undo;
  toast.classList.toggle("failed", failed);
  toast.hidden = false;
  clearTimeout(fading);
  fading = setTimeout(() => (toast.hidden = true), failed ? 20_000 : 6000);
}

async function call({ method, url, body }) {
  const headers = { "content-type": "application/json" };
  const response = await fetch(url, { method, headers, body });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `the server answered ${response.status}`);
  return answer;
}

function reverseOf({ url, before }, answer) {
  if (url.endsWith("/labels")) return { method: "DELETE", url: `${url}/${answer.id}` };
  if (!url.endsWith("/feedback")) return null;
  return before === "null" ? { method: "DELETE", url } : { method: "POST", url, body: before };
}

async function finish(words, undo, destination) {
  sessionStorage.undoable = JSON.stringify(undoable.slice(-100));
  if (destination && destination !== location.href) {
    sessionStorage.said = JSON.stringify([words, { undo }]);
    location.assign(destination);
    return new Promise(() => {}); // keys pressed meanwhile are not for this page
  }
  await refresh();
  say(words, { undo });
}

export async function perform(button) {
  const { method = "POST", url, body, done, then, busy } = button.dataset;
  const words = [...button.childNodes];
  button.disabled = true;
  if (busy) button.textContent = busy;
  try {
    const reverse = reverseOf(button.dataset, await call({ method, url, body }));
    if (reverse) undoable.push({ ...reverse, done, page: location.href });
    await finish(done, Boolean(reverse), then);
  } catch (error) {
    say(`Not done: ${error.message}`, { failed: true });
  }
  button.disabled = false;
  button.replaceChildren(...words);
}

export async function undo() {
  const last = undoable.pop();
  if (!last) return say("Nothing to undo.");
  try {
    await call(last);
    await finish(`Undone: ${last.done}`, undoable.length > 0, last.page);
  } catch (error) {
    if (error instanceof TypeError) undoable.push(last); // the network failed, not the undo
    say(`Not undone: ${error.message}`, { failed: true });
  }
}

if (sessionStorage.said) say(...JSON.parse(sessionStorage.said));
sessionStorage.removeItem("said");
