// Keeps a page up to date. The server renders everything: this asks for the page again, and applies what differs.
// <main data-poll="seconds"> asks at intervals, and data-events names a stream whose events mean "ask now".

const LEAST_PAUSE = 300;
const PATIENCE = 20_000;
const main = document.querySelector("main");
let stream, timer, isBusy, isDue;

class SignedOut extends Error {}
const account = (page) => page.querySelector("form.account");

export const hooks = { address: () => location.href, apply: () => {} };

export async function load(address) {
  const reply = await fetch(address, { signal: AbortSignal.timeout(PATIENCE) });
  if (reply.status === 401) throw new SignedOut();
  if (!reply.ok) throw new Error(`${address} answered ${reply.status}`);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (account(document) && !account(page)) throw new SignedOut(); // a public page still answers
  return page;
}

// Says why the page stands still, if it does.
function report(error) {
  document.getElementById("signed-out").hidden = !(error instanceof SignedOut);
  document.getElementById("offline").hidden = !error || error instanceof SignedOut;
  document.body.classList.toggle("stale", Boolean(error));
}

// In place, so that focus, selection, open folds and what is being typed all stay.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh.cloneNode(true));
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.matches("textarea, [data-own]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === fresh.getAttribute(name)) continue;
    fresh.hasAttribute(name) ? old.setAttribute(name, fresh.getAttribute(name)) : old.removeAttribute(name);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((child) => child.id));
  wanted.forEach((child, index) => {
    const at = () => old.childNodes[index];
    const kept = child.id && [...old.children].find((other) => other.id === child.id);
    while (kept && at() !== kept && !(at().id && ids.has(at().id))) at().remove();
    const isNew = !at() || (at().id && at().id !== child.id && ids.has(at().id));
    isNew ? old.insertBefore(child.cloneNode(true), at() ?? null) : patch(at(), child);
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

async function refresh() {
  isDue = true;
  if (isBusy) return;
  isBusy = true;
  while (isDue && !document.hidden) {
    isDue = false;
    try {
      const page = await load(hooks.address());
      patch(main, page.querySelector("main"));
      if (account(document)) patch(account(document), account(page));
      document.title = page.title;
      await hooks.apply(page);
      report();
    } catch (error) {
      report(error); // the next poll tries again
    }
    await new Promise((resolve) => setTimeout(resolve, LEAST_PAUSE));
  }
  isBusy = false;
  listen();
}

// A hidden tab holds no stream: a browser has only six connections to a host.
export function listen() {
  const { poll, events } = document.hidden ? {} : main.dataset;
  clearTimeout(timer);
  if (poll) timer = setTimeout(refresh, poll * 1000);
  if (stream?.address === events) return;
  stream?.close();
  stream = events && Object.assign(new EventSource(events), { address: events });
  for (const name of ["build", "log", "end"]) stream?.addEventListener(name, refresh);
  stream?.addEventListener("end", (event) => event.target.close());
  // A browser gives a stream up for good when it is refused, as by a proxy. The next poll opens another.
  stream?.addEventListener("error", ({ target }) => (target.readyState === EventSource.CLOSED ? (target.address = null) : refresh()));
}

document.addEventListener("visibilitychange", () => (main.dataset.poll && !document.hidden ? refresh() : listen()));
