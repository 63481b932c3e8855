// Keeps parts of a page equal to what the server would render now.

const PAUSE_MILLISECONDS = 1000;
const PAUSE_PER_WORK = 4; // so that a slow page never keeps the service busy
const CLIENT_ATTRIBUTES = new Set(["open", "disabled", "aria-invalid"]); // not the server's to set

export async function parse(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Touches only what differs, so that focus, selection, typing and scroll position survive.
function morph(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  const isElement = shown.nodeType === Node.ELEMENT_NODE;
  // A focused or pending button must not turn into one with another action.
  const getIdentity = (node) => `${node.nodeName} ${node.id} ${node.dataset?.send}`;
  if (!isElement || getIdentity(shown) !== getIdentity(fresh)) {
    shown.replaceWith(fresh);
    return;
  }
  if (shown.matches("output, [data-field]")) return; // it holds a form's error
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (CLIENT_ATTRIBUTES.has(name) || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
  after.forEach((child, i) => (before[i] ? morph(before[i], child) : shown.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}

/** Follows the elements with `data-live` under `root`. `address()` is null while there are none. */
export class Follower {
  #asked = 0;

  constructor(root, address, tag) {
    Object.assign(this, { root, address, tag });
    this.#poll();
  }

  async refresh() {
    const [url, turn] = [this.address(), ++this.#asked];
    if (!url) return;
    const headers = { "If-None-Match": this.tag ?? "" };
    const response = await fetch(url, { cache: "no-store", headers });
    if (response.status === 304) return;
    if (response.status >= 500) throw new Error(response.statusText);
    // Logged out, or pruned: that page says which.
    if (!response.ok) return url === location.pathname + location.search ? location.reload() : location.replace(url);
    const fresh = await parse(response);
    if (turn !== this.#asked || url !== this.address()) return;
    for (const shown of this.root.querySelectorAll("[data-live]")) {
      const match = fresh.getElementById(shown.id);
      if (match) morph(shown, match);
    }
    this.tag = response.headers.get("ETag");
    this.root.dispatchEvent(new Event("refreshed"));
  }

  async #poll() {
    const offline = document.getElementById("offline");
    for (let work = 0; ; ) {
      const pause = Math.max(PAUSE_MILLISECONDS, PAUSE_PER_WORK * Math.min(work, 3000));
      await new Promise((resolve) => setTimeout(resolve, pause));
      if (document.hidden || !this.address()) continue;
      const start = performance.now();
      offline.hidden = await this.refresh().then(() => true, () => false);
      work = performance.now() - start;
    }
  }
}
