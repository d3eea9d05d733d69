// Keeps a page current by fetching it again, and morphing its `data-live` parts that changed.
// Morphing keeps the elements, and so the focus, the selection and what is scrolled or opened.
// The server has escaped all text; no script here builds markup.

const MORPHING = { callbacks: { beforeAttributeUpdated: (name) => name !== "open" } };
const served = new Map();
const held = document.getElementById("held");
let latest = 0;
let pending = null; // what the latest request is for, until it is answered
let restMs = 0;

for (const part of document.querySelectorAll("[data-live]")) served.set(part.id, part.outerHTML);

export function setParameter(name, value) {
  const url = new URL(location);
  url.searchParams.set(name, value);
  history.replaceState(null, "", url);
}

/** For a part that a script has changed, so that the next answer is applied whatever it is. */
export function markStale(element) {
  served.delete(element.closest("[data-live]")?.id);
}

async function load(url) {
  const began = performance.now();
  try {
    const response = await fetch(url, { headers: { accept: "text/html" } });
    return { response, markup: await response.text() };
  } catch {
    return {};
  } finally {
    // A page that is slow to make is asked for less often, and so cannot keep a server busy.
    restMs = Math.min(60_000, 5 * (performance.now() - began));
  }
}

/** With `only`, fetches just that part. Resolves to false if the server gave no page. */
export async function refresh({ only, unasked = false } = {}) {
  const [address, url, turn] = [location.href, new URL(location), ++latest];
  if (pending?.whole && !pending.unasked) only = undefined; // what this overtakes is still owed
  if (only) url.searchParams.set("part", only);
  pending = { whole: !only, unasked };
  const { response, markup } = await load(url);
  if (turn !== latest) return true;
  pending = null;
  document.getElementById("offline").hidden = response?.status < 500;
  if (response?.redirected || response?.status === 404) location.reload();
  if (!response?.ok || response.redirected) return false;
  if (address !== location.href) return true;
  const page = new DOMParser().parseFromString(markup, "text/html");
  if (!only) document.body.dataset.poll = page.body.dataset.poll;
  show(page, unasked);
  return true;
}

function show(page, unasked) {
  const inView = scrollY > 0 ? [...document.querySelectorAll("[data-row]")].filter(isInView) : [];
  const inUse = [...inView, document.activeElement.closest("[data-row]")];
  held.hidden = !unasked || inUse.every((row) => !row || page.getElementById(row.id));
  if (!held.hidden) return;
  const [anchor] = inView;
  const top = anchor?.getBoundingClientRect().top;
  page.querySelectorAll("[data-live]").forEach(morph);
  dispatchEvent(new Event("refreshed"));
  if (anchor?.isConnected) scrollBy(0, anchor.getBoundingClientRect().top - top);
}

function isInView(row) {
  const { top, bottom } = row.getBoundingClientRect();
  return bottom > 0 && top < innerHeight;
}

function morph(fresh) {
  const old = document.getElementById(fresh.id);
  if (!old || served.get(fresh.id) === fresh.outerHTML) return;
  if (old === document.activeElement && old.matches("select")) return; // it may be open
  served.set(fresh.id, fresh.outerHTML);
  Idiomorph.morph(old, fresh, MORPHING);
}

held.addEventListener("click", async () => {
  scrollTo(0, 0);
  await refresh();
});

async function poll() {
  const seconds = Number(document.body.dataset.poll);
  await new Promise((resume) => setTimeout(resume, Math.max((seconds || 1) * 1000, restMs)));
  if (seconds && !document.hidden && !pending) await refresh({ unasked: true }).catch(reportError);
  poll();
}

poll();
