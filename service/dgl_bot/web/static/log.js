// The log page: follows new lines, loads more in place, and marks lines for a link.

import { hooks, load } from "./live.js";

const MOST_LINES = 5000;
const frame = document.getElementById("window");
const [lines, earlier, later] = ["lines", "earlier", "later"].map((id) => document.getElementById(id));
const numberOf = (row) => Number(row?.id.slice(1) ?? 1);
const isAtBottom = () => later.hidden && frame.getBoundingClientRect().bottom < innerHeight + 60;
const toBottom = () => frame.nextElementSibling.scrollIntoView({ block: "nearest" });
const asked = new URLSearchParams(location.search);
let marked = asked.get("line") && [Number(asked.get("line")), Number(asked.get("to") || asked.get("line"))];

function address(query) {
  const url = new URL(frame.dataset.address, location.href);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  return url;
}

function show() {
  const [first, last] = [numberOf(lines.firstElementChild), numberOf(lines.lastElementChild)];
  earlier.hidden = first === 1;
  earlier.href = address({ start: Math.max(1, first - frame.dataset.size) });
  later.href = address({ start: last }); // the last line may have grown since
  for (const row of lines.children) {
    row.classList.toggle("marked", Boolean(marked) && numberOf(row) >= marked[0] && numberOf(row) <= marked[1]);
  }
}

function replace(page) {
  lines.replaceChildren();
  frame.dataset.attempt = page.getElementById("window").dataset.attempt;
  append(page);
}

function append(page) {
  for (const row of [...page.getElementById("lines").children]) {
    const old = document.getElementById(row.id);
    if (!old) lines.append(row);
    else if (old.textContent !== row.textContent) old.replaceWith(row);
  }
  later.hidden = page.getElementById("later").hidden;
}

function prepend(page) {
  const anchor = lines.firstElementChild;
  const top = anchor.getBoundingClientRect().top;
  lines.prepend(...[...page.getElementById("lines").children].filter((row) => numberOf(row) < numberOf(anchor)));
  show();
  scrollBy(0, anchor.getBoundingClientRect().top - top);
}

async function follow(page) {
  const isFollowing = isAtBottom();
  if (page.getElementById("window").dataset.attempt !== frame.dataset.attempt) replace(await load(address({})));
  else if (!later.hidden) return;
  else if (isFollowing && !page.getElementById("later").hidden) replace(await load(address({})));
  else if (!isFollowing && lines.children.length > MOST_LINES) later.hidden = false;
  else append(page);
  while (isFollowing && lines.children.length > MOST_LINES) lines.firstElementChild.remove();
  show();
  if (isFollowing) toBottom();
}

function mark(event) {
  const line = Number(event.target.dataset.line);
  if (!line) return;
  event.preventDefault();
  marked = event.shiftKey && marked ? [Math.min(marked[0], line), Math.max(marked[0], line)] : [line, line];
  pin();
  show();
}

// The page and its address stay with this attempt, since a later one has other lines.
function pin() {
  frame.dataset.address = address({ attempt: frame.dataset.attempt });
  const range = marked[1] > marked[0] ? { to: marked[1] } : {};
  history.replaceState(null, "", `${address({ line: marked[0], ...range })}#L${marked[0]}`);
}

function loadInPlace(link, add) {
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    try {
      add(await load(link.href));
      show();
    } catch {
      location.assign(link.href); // the page there says what is wrong
    }
  });
}

if (frame) {
  hooks.address = () => address({ start: numberOf(lines.lastElementChild), ...(marked && { line: marked[0] }) });
  hooks.apply = follow;
  lines.addEventListener("click", mark);
  loadInPlace(earlier, prepend);
  loadInPlace(later, append);
  show();
  const row = marked && document.getElementById(`L${marked[0]}`);
  if (row) pin(), row.scrollIntoView();
  else if (!marked && !asked.get("start")) toBottom();
}
