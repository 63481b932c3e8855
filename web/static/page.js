// What every page does: stay up to date, open cells in a panel, copy commands and send forms.
// Markup comes only from the server's templates. No script makes any from text.

import { handleForms } from "./forms.js";
import { Follower } from "./live.js";
import { panelFollower } from "./panel.js";

const { tag } = document.body.dataset;
const pageFollower = new Follower(document.getElementById("page"), () => (tag ? location.pathname + location.search : null), tag);

async function copy(button) {
  const code = button.previousElementSibling;
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(code); // plain HTTP to another machine has no clipboard
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 4000);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(except);
}

document.addEventListener("click", (event) => {
  closeMenus(event.target);
  if (event.target.matches("button.copy")) copy(event.target);
});

document.addEventListener("focusin", (event) => {
  if (event.target.id !== "page") closeMenus(event.target);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  event.target.closest(".menu[open]")?.querySelector("summary").focus();
  closeMenus(null);
});

// Back restores a page with the choice that led away from it, which its data does not match.
addEventListener("pageshow", () => {
  for (const option of document.querySelectorAll("select[data-navigates] [selected]")) option.selected = true;
});

handleForms(() => Promise.all([pageFollower.refresh(), panelFollower.refresh()]));
