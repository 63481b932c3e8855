// The panel in which a cell opens. The cell's path is the URL's fragment, so that Back closes the
// panel, and a reload or a shared link opens it again.

import { Follower, parse } from "./live.js";

const FRAGMENT_PREFIX = "#/cells/";

const panel = document.getElementById("panel");
const content = document.getElementById("panel-content");
const permalink = document.getElementById("panel-link");

export const panelFollower = new Follower(content, () => (panel.open ? permalink.getAttribute("href") : null));

function getCellPath() {
  return location.hash.startsWith(FRAGMENT_PREFIX) ? location.hash.slice(1) : null;
}

async function openCell(path) {
  permalink.href = path;
  const response = await fetch(path).catch(() => null);
  const cell = response?.ok && (await parse(response)).getElementById("cell");
  if (permalink.getAttribute("href") !== path) return; // another was requested meanwhile
  // The cell's own page gives the error. It replaces a fragment, which would lead to it again.
  if (!cell) return getCellPath() ? location.replace(permalink.href) : location.assign(permalink.href);
  if (getCellPath()) history.replaceState(history.state, "", `#${path}`);
  else history.pushState({ openedPanel: true }, "", `#${path}`);
  const wasOpen = panel.open;
  content.replaceChildren(cell);
  panelFollower.tag = response.headers.get("ETag");
  if (wasOpen) cell.querySelector(".tabs [aria-current]").focus();
  else panel.showModal();
  panel.scrollTop = 0;
}

function syncPanelWithUrl() {
  const path = getCellPath();
  if (path) openCell(path);
  else panel.close();
}

panel.addEventListener("close", () => {
  if (panel.open || !getCellPath()) return;
  if (history.state?.openedPanel) history.back();
  else history.replaceState(null, "", location.pathname + location.search);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="/cells/"]:not(#panel-link)');
  const modified = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !modified && !link.closest("main > #cell")) {
    event.preventDefault();
    openCell(link.getAttribute("href"));
  } else if (event.target === panel && event.detail === 1) {
    panel.close(); // its content fills it, so this click was on the backdrop
  }
});

addEventListener("popstate", syncPanelWithUrl);
syncPanelWithUrl();
