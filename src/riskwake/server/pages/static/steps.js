// Choosing a step of a run.

import { refresh, setParameter } from "./live.js";

const rowOf = (index) => document.querySelector(`#steps li[data-index="${index}"]`);
const named = () => new URL(location).searchParams.has("step");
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

/** The page itself scrolls only for a step that its address names. */
function centre() {
  const [list, row] = [document.getElementById("steps"), rowOf(chosen)];
  if (!row) return;
  list.scrollTop = row.offsetTop - (innerHeight - list.offsetTop) / 2;
  if (named()) row.scrollIntoView({ block: "nearest" });
}

export function choose(index) {
  setParameter("step", (chosen = index));
  if (!rowOf(index)) return location.reload(); // it is on another page of a very long run
  highlight();
  rowOf(index).scrollIntoView({ block: "nearest" });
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
  if (!named()) chosen = document.getElementById("step")?.dataset.chosen;
  highlight();
});
highlight();
centre();
