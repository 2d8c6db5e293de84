// What every page does. Each of them also works without scripts.

import { listen } from "./live.js";

listen();

for (const form of document.querySelectorAll("[data-keeps-fragment]")) form.action += location.hash;

// A form that is sent again must be the very same, so live updates leave it alone from now on.
document.addEventListener("submit", (event) => (event.target.dataset.own = ""));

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
