// Choosing a step of a run.

import { markStale, refresh, setParameter } from "./live.js";

const panel = document.getElementById("step");
const rowOf = (index) => document.querySelector(`#steps li[data-index="${index}"]`);
const named = () => rowOf(Number.parseInt(new URL(location).searchParams.get("step")));
let chosen = panel?.dataset.chosen;

function highlight() {
  for (const each of document.querySelectorAll(".chosen, .parent")) {
    each.classList.remove("chosen", "parent");
  }
  for (const each of document.querySelectorAll(`[data-index="${chosen}"]`)) {
    each.classList.add("chosen");
  }
  for (const parent of rowOf(chosen)?.dataset.parents.split(" ") ?? []) {
    rowOf(parent)?.classList.add("parent");
  }
  // Another step's buttons must not be pressed while this one loads.
  if (panel) panel.inert = ![chosen, undefined].includes(panel.dataset.chosen);
}

/** The page itself scrolls only for a step that its address names. */
function centre() {
  const [list, row] = [document.getElementById("steps"), rowOf(chosen)];
  if (!row) return;
  list.scrollTop = row.offsetTop - list.clientHeight / 3;
  if (named()) row.scrollIntoView({ block: "nearest" });
}

async function loadPanel() {
  if ((await refresh({ only: "step" })) || panel.dataset.chosen === chosen) return;
  const notice = document.getElementById("unloaded").content.cloneNode(true);
  notice.querySelector("span").textContent = notice.querySelector("button").dataset.step = chosen;
  panel.replaceChildren(notice);
  delete panel.dataset.chosen;
  markStale(panel);
  highlight();
}

export function choose(index) {
  setParameter("step", (chosen = index));
  if (!rowOf(index)) return location.reload(); // it is on another page of a very long run
  dispatchEvent(new Event("chose"));
  highlight();
  rowOf(index).scrollIntoView({ block: "nearest" });
  panel.scrollTop = 0;
  return loadPanel();
}

export function move(by) {
  const row = rowOf(chosen)?.[by > 0 ? "nextElementSibling" : "previousElementSibling"];
  return row && choose(row.dataset.index);
}

/** Resolves once the panel, whose buttons label a step, is the chosen step's. */
export async function settled() {
  if (panel?.dataset.chosen !== chosen) await loadPanel();
  return panel?.dataset.chosen === chosen;
}

addEventListener("refreshed", () => {
  if (!named()) chosen = panel?.dataset.chosen;
  highlight();
});
highlight();
centre();
