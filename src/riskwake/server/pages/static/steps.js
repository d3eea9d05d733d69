// Choosing a step of a run.

import { refresh, setParameter } from "./live.js";

const rowOf = (index) => document.querySelector(`#steps li[data-index="${index}"]`);
let chosen = document.getElementById("step")?.dataset.chosen;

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
}

/** Scrolls the list alone, so that the page stays where the reader put it. */
function reveal(centred) {
  const [list, row] = [document.getElementById("steps"), rowOf(chosen)];
  if (!row) return;
  const margin = centred ? list.clientHeight / 2 : 3 * row.offsetHeight;
  const [least, most] = [row.offsetTop + margin - list.clientHeight, row.offsetTop - margin];
  list.scrollTop = Math.min(Math.max(list.scrollTop, least), most);
}

export function choose(index) {
  setParameter("step", (chosen = index));
  if (!rowOf(index)) return location.reload(); // it is on another page of a very long run
  highlight();
  reveal(false);
  return refresh("step");
}

export function move(by) {
  const row = rowOf(chosen)?.[by > 0 ? "nextElementSibling" : "previousElementSibling"];
  return row && choose(row.dataset.index);
}

/** Resolves once the panel, whose buttons label a step, is the chosen step's. */
export async function settled() {
  if (document.getElementById("step")?.dataset.chosen !== chosen) await refresh("step");
  return document.getElementById("step")?.dataset.chosen === chosen;
}

addEventListener("refreshed", () => {
  if (!new URL(location).searchParams.has("step")) {
    chosen = document.getElementById("step")?.dataset.chosen;
  }
  highlight();
});
highlight();
reveal(true);
