// The message at the foot of the page.

const toast = document.getElementById("toast");
let fading;

export function say(words, { failed = false, undo = false } = {}) {
  toast.firstElementChild.textContent = words;
  toast.lastElementChild.hidden = !undo;
  toast.classList.toggle("failed", failed);
  toast.hidden = false;
  clearTimeout(fading);
  fading = setTimeout(() => (toast.hidden = true), failed ? 20_000 : 6000);
}

/** Goes to another page, and says it there. Never resolves: later keys are not for this page. */
export function sayAt(address, ...message) {
  sessionStorage.said = JSON.stringify(message);
  location.assign(address);
  return new Promise(() => {});
}

if (sessionStorage.said) say(...JSON.parse(sessionStorage.said));
sessionStorage.removeItem("said");
