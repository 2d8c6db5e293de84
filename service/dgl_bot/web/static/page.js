// What every page does. Each of them also works without scripts.

import { listen } from "./live.js";

listen();

for (const form of document.querySelectorAll("[data-keeps-fragment]")) form.action += location.hash;

// A form that is sent again must be the very same, so live updates leave it alone from now on.
document.addEventListener("submit", (event) => (event.target.dataset.own = ""));

// A browser keeps no typed text of a page that it may not store.
for (const box of document.querySelectorAll("textarea")) {
  box.value ||= sessionStorage.getItem(box.form.action) ?? "";
  box.addEventListener("input", () => sessionStorage.setItem(box.form.action, box.value));
  box.form.addEventListener("submit", () => sessionStorage.removeItem(box.form.action));
}

// A page that comes back from the browser's memory may be out of date, or from before signing out.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  document.body.hidden = true;
  location.reload();
});

document.addEventListener("keydown", (event) => {
  const field = event.target.closest("input, textarea, select");
  const isChord = event.ctrlKey || event.metaKey;
  if (event.key === "Enter" && isChord) field?.form?.requestSubmit();
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !field && !isChord) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});
