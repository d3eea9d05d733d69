// Keeps a page current by fetching it again, and replacing its `data-live` parts that changed.
// The server has escaped all text; no script here builds markup.

const served = new Map();
let latest = 0;
let fetching = false;

for (const part of document.querySelectorAll("[data-live]")) served.set(part.id, part.outerHTML);

export function setParameter(name, value) {
  const url = new URL(location);
  url.searchParams.set(name, value);
  history.replaceState(null, "", url);
}

/** With `only`, fetches just that part. An answer that a later request has overtaken is dropped. */
export async function refresh(only) {
  const url = new URL(location);
  if (only) url.searchParams.set("part", only);
  const turn = ++latest;
  let response, markup;
  fetching = true;
  try {
    response = await fetch(url, { headers: { accept: "text/html" } });
    markup = await response.text();
  } catch {
    response = null;
  }
  if (turn !== latest) return;
  fetching = false;
  document.getElementById("offline").hidden = response !== null && response.status < 500;
  if (response?.redirected || response?.status === 404) return location.reload();
  if (!response?.ok) return;
  const page = new DOMParser().parseFromString(markup, "text/html");
  if (!only) document.body.dataset.poll = page.body.dataset.poll;
  page.querySelectorAll("[data-live]").forEach(replace);
  dispatchEvent(new Event("refreshed"));
}

function replace(fresh) {
  const old = document.getElementById(fresh.id);
  if (!old || served.get(fresh.id) === fresh.outerHTML) return;
  if (old === document.activeElement && old.matches("select")) return;
  served.set(fresh.id, fresh.outerHTML);
  // Replacing the slider would take it out of the hand that drags it.
  const [sentence, next] = [old, fresh].map((part) => part.querySelector("#suspects"));
  if (sentence && next) return sentence.replaceChildren(...next.childNodes);
  const scrolled = old.dataset.chosen === fresh.dataset.chosen ? old.scrollTop : 0;
  old.replaceWith(fresh);
  fresh.scrollTop = scrolled;
}

async function poll() {
  const seconds = Number(document.body.dataset.poll);
  if (!seconds) return;
  await new Promise((resume) => setTimeout(resume, seconds * 1000));
  if (!document.hidden && !fetching) await refresh();
  poll();
}

poll();
