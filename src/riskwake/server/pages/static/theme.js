// Not a module, so that it runs before the first paint.
document.documentElement.dataset.theme = localStorage.theme ?? "";

addEventListener("click", ({ target }) => {
  if (target.id !== "theme") return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = system === "dark" ? "light" : "dark";
  localStorage.theme = localStorage.theme === other ? "" : other;
  document.documentElement.dataset.theme = localStorage.theme;
});
