// Draws and filters the matrix. It has tens of thousands of marks, so only rows in view get theirs.

import { Selection, unpack } from "./verdicts.js";

const MARK = { least: 16, most: 72, roomy: 30 }; // widths in pixels; a roomy one fits its label
const LEAST_COLUMN = 220;
const ROWS_BEYOND_VIEW = 6;
const MARKS_PER_FRAME = 700;
const FILTERS = ["q", "family", "dtype", "check", "status", "suite", "target", "disagree", "fold"];

const byId = (id) => document.getElementById(id);
const [form, table, tip] = ["filters", "matrix", "tip"].map(byId);
const scroller = table.parentElement;
const rows = [...table.querySelectorAll("[data-op]")];
const painted = new Map(); // by row, the selection that its marks show
const count = new Intl.NumberFormat("en");
const profile = form.profile.querySelector("[selected]").value; // that of the data
let data, selection, shape, stop, nextFrame;
let shownQuery = location.search;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function readFilters() {
  const values = new FormData(form);
  return Object.fromEntries(FILTERS.map((name) => [name, values.getAll(name).filter(Boolean)]));
}

function buildUrl(filters, profile) {
  const chosen = Object.entries({ ...filters, profile: [profile].filter(Boolean) });
  const pairs = chosen.filter(([, values]) => values.length);
  const text = pairs.map(([name, values]) => `${name}=${values.map(encodeURIComponent)}`).join("&");
  return text ? `/?${text}` : "/";
}

function showFilters(filters) {
  for (const menu of form.querySelectorAll(".menu")) {
    const chosen = [...menu.querySelectorAll(":checked")].map((box) => box.dataset.label);
    menu.querySelector("b").textContent = chosen.length > 2 ? chosen.length : chosen.join(", ");
  }
  const active = FILTERS.filter((name) => name !== "fold" && filters[name].length);
  byId("clear").hidden = !active.length;
  byId("more").querySelector("b").textContent = active.filter((name) => name !== "q").length || "";
}

function layOut() {
  const { targets, dtypes } = selection;
  const names = table.tHead.rows[0].cells[0].offsetWidth;
  const padding = innerWidth > 720 ? 17 : 11;
  const room = (scroller.clientWidth - names) / targets.length - padding;
  const mark = Math.max(MARK.least, Math.min(MARK.most, Math.floor(room / dtypes.length) - 1));
  table.style.setProperty("--mark", `${mark}px`);
  const marks = selection.filters.fold.length ? 0 : dtypes.length;
  const column = Math.max(LEAST_COLUMN, marks * (mark + 1) + padding);
  table.style.setProperty("--column", `${column}px`);
  table.classList.toggle("roomy", mark >= MARK.roomy);
}

function showHead() {
  const ids = selection.targets.map((target) => String(target.id));
  for (const cell of table.tHead.querySelectorAll("[data-target]")) {
    cell.hidden = !ids.includes(cell.dataset.target);
    cell.querySelectorAll("abbr").forEach((label, i) => (label.hidden = !selection.dtypes.includes(i)));
  }
  const [shown, all] = [selection.operators.size, rows.length];
  const models = data.operators.filter((op) => op.family === "model").length;
  const { check } = selection.filters;
  const scope = check.length ? `; only ${check.length > 2 ? `${check.length} checks` : check.join(", ")}` : "";
  byId("shown").textContent = (shown < all ? `${shown} of ${all} rows` : `${all - models} operators, ${models} models`) + scope;
  byId("nothing").hidden = shown > 0 || !data.targets.length;
  scroller.hidden = !data.targets.length;
}

function tallyCell(tally) {
  const sum = (test) => [...tally].reduce((total, [verdict, cellCount]) => total + test(verdict) * cellCount, 0);
  const countTag = (tag) => sum((verdict) => verdict.tags.includes(tag));
  const countLook = (look) => sum((verdict) => verdict.look === look);
  if (!countTag("offered")) return element("td", "", countTag("unsupported") ? "unsupported" : "not run");
  const [cellCount, passCount] = [sum(() => true), countLook("pass") + countLook("in-part")];
  const shares = { good: passCount, warn: countTag("known"), bad: countTag("new") };
  const bars = Object.entries(shares).map(([tone, share]) => {
    const bar = element("i", tone);
    bar.style.width = share ? `max(2px, ${(100 * share) / cellCount}%)` : 0;
    return bar;
  });
  const cell = element("td", "", element("span", "share", ...bars));
  for (const [tone, number, label] of [
    ["bad", shares.bad, "failing"],
    ["warn", shares.warn, "known"],
    ["odd", countLook("inconclusive"), "inconclusive"],
    ["", countLook("stale"), "outdated"],
  ]) {
    if (number) cell.append(element("b", tone, `${count.format(number)} ${label}`), " · ");
  }
  cell.append(`${count.format(passCount)}/${count.format(cellCount)} pass`);
  if (countLook("in-part")) cell.append(`, ${count.format(countLook("in-part"))} in part`);
  cell.title = cell.textContent;
  return cell;
}

/** Under a dtype filter, an operator's page opens at the first selected dtype that it has. */
function updateOperatorLink(link, op) {
  const dtype = selection.filters.dtype.find((name) => op.cells[data.dtypes.indexOf(name)].length);
  const search = `${new URLSearchParams(Object.entries({ dtype, profile }).filter(([, value]) => value))}`;
  if (link.search.slice(1) !== search) link.href = link.pathname + (search && `?${search}`);
}

function showRows() {
  rows.forEach((row, i) => {
    row.hidden = !selection.operators.has(data.operators[i]);
    if (!row.hidden) updateOperatorLink(row.cells[0].firstChild, data.operators[i]);
  });
  for (const body of table.tBodies) {
    const heading = body.rows[0];
    body.hidden = !body.querySelector("[data-op]:not([hidden])");
    while (heading.cells[1]) heading.cells[1].remove();
    if (!body.hidden) heading.append(...selection.tallies.get(body.dataset.family).map(tallyCell));
  }
}

function paint(row) {
  const op = data.operators[rows.indexOf(row)];
  if (!painted.has(row)) {
    const strip = () => element("div", "strip", ...selection.dtypes.map(() => element("a", "")));
    row.append(...selection.targets.map(() => element("td", "", strip())));
  }
  painted.set(row, selection);
  selection.targets.forEach((target, column) => {
    [...row.cells[column + 1].firstChild.children].forEach((link, i) => {
      const dtype = selection.dtypes[i];
      const mark = selection.mark(op, dtype, target);
      if (!mark) return;
      link.about = { op, dtype, target };
      const className = `mark ${mark.look}${mark.faint ? " faint" : ""}${mark.outdated ? " outdated" : ""}`;
      if (link.className === className && link.check === mark.check) return;
      const [glyph, words] = data.looks[mark.look];
      const [name, source] = [data.dtypes[dtype], target.profile ? `&profile=${target.profile}` : ""];
      Object.assign(link, { className, check: mark.check, textContent: glyph });
      link.tabIndex = link === stop ? 0 : -1;
      link.ariaLabel = `${op.name} ${name} on ${target.name}: ${words}${mark.outdated && mark.look !== "stale" ? " (other versions)" : ""}`;
      link.href = `/cells/${target.id}/${op.name}/${name}?check=${mark.check}${source}`;
    });
  });
}

function wipe(row) {
  while (row.cells[1]) row.cells[1].remove();
  painted.delete(row);
}

/** A few rows in each frame, from the top, so that typing never waits for the rest. */
function paintRowsInView() {
  cancelAnimationFrame(nextFrame);
  const shown = rows.filter((row) => row.offsetHeight);
  const top = scroller.scrollTop + table.tHead.offsetHeight;
  const first = shown.findIndex((row) => row.offsetTop + row.offsetHeight > top);
  const end = 1 + shown.findLastIndex((row) => row.offsetTop < scroller.scrollTop + scroller.clientHeight);
  const above = shown.slice(Math.max(0, first - ROWS_BEYOND_VIEW), first);
  const near = [...shown.slice(first, end + ROWS_BEYOND_VIEW), ...above];
  for (const row of painted.keys()) if (!near.includes(row) && !row.contains(stop)) wipe(row);
  const stale = near.filter((row) => painted.get(row) !== selection);
  const atOnce = Math.ceil(MARKS_PER_FRAME / (selection.targets.length * selection.dtypes.length));
  const paintSome = () => {
    stale.splice(0, atOnce).forEach(paint);
    table.ariaBusy = stale.length > 0;
    if (stale.length) nextFrame = requestAnimationFrame(paintSome);
  };
  paintSome();
}

/** The table is one stop for the Tab key, and the arrow keys move within it. */
function moveStop(link) {
  if (stop) stop.tabIndex = -1;
  stop = link;
  if (stop) stop.tabIndex = 0;
}

function draw() {
  const filters = readFilters();
  selection = new Selection(data, filters);
  const fresh = JSON.stringify([selection.targets.map((t) => t.id), selection.dtypes, filters.check]);
  if (fresh !== shape) [...painted.keys()].forEach(wipe);
  shape = fresh;
  table.classList.toggle("folded", filters.fold.length > 0);
  showFilters(filters);
  showHead();
  showRows();
  layOut();
  paintRowsInView();
  if (!stop?.checkVisibility()) moveStop(table.querySelector("tbody:not([hidden]) a"));
}

function filter() {
  scroller.scrollTop = 0;
  draw();
  history.replaceState(null, "", buildUrl(selection.filters, profile));
  shownQuery = location.search;
}

function load() {
  data = unpack(JSON.parse(byId("verdicts").textContent));
  draw();
}

function showTip(link) {
  tip.hidden = !link?.about;
  if (tip.hidden) return;
  const { op, dtype, target } = link.about;
  const groups = Map.groupBy(selection.cells(op, dtype), ([, place]) => target.at(place));
  const lines = [...groups].sort(([a], [b]) => a.rank - b.rank).map(([verdict, cells]) => {
    const checks = cells.length > 3 ? `${cells.length} checks` : cells.map(([c]) => c).join(", ");
    const mark = element("span", `mark ${verdict.look}`, data.looks[verdict.look][0]);
    return element("span", "status", mark, `${checks}: ${verdict.words}`);
  });
  tip.replaceChildren(element("b", "", `${op.name} ${data.dtypes[dtype]} on ${target.name}`), ...lines);
  const box = link.getBoundingClientRect();
  const below = box.bottom + 8 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(box.left, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? box.bottom + 8 : box.top - 8 - tip.offsetHeight}px`;
}

function neighbour(link, key) {
  const row = link.closest("tr");
  const links = (row) => [...row.querySelectorAll("a")];
  const beside = links(row).filter((other) => other.href);
  const sideways = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[key];
  const step = (list, from, by) => list[Math.max(0, Math.min(list.length - 1, list.indexOf(from) + by))];
  if (sideways) return step(beside, link, sideways);
  const rowsAway = { ArrowUp: -1, ArrowDown: 1, PageUp: -20, PageDown: 20 }[key];
  if (!rowsAway) return null;
  const column = links(row).indexOf(link);
  const usable = [...table.querySelectorAll(column ? "[data-op]" : "tbody tr")];
  const next = step(usable.filter((other) => other.offsetHeight), row, rowsAway);
  if (column) paint(next);
  const found = links(next);
  return found.slice(column).find((other) => other.href) ?? found.findLast((other) => other.href);
}

table.addEventListener("keydown", (event) => {
  if (event.key === "Escape") showTip(null);
  const next = event.target.matches("tbody a") && !event.altKey && neighbour(event.target, event.key);
  if (!next) return;
  event.preventDefault();
  scroller.style.scrollPaddingTop = `${table.tHead.offsetHeight}px`;
  next.focus({ preventScroll: true });
  next.scrollIntoView({ block: "nearest", inline: "nearest" });
  showTip(next);
});
table.addEventListener("focusin", ({ target }) => target.matches("tbody a") && moveStop(target));
table.addEventListener("focusout", () => showTip(null));
table.addEventListener("pointerover", (event) => event.pointerType === "mouse" && showTip(event.target));
table.addEventListener("pointerleave", () => showTip(null));
table.addEventListener("click", (event) => {
  if (!event.target.matches(".family a")) return;
  event.preventDefault();
  const { family } = event.target.closest("tbody").dataset;
  for (const box of form.family) box.checked = box.value === family;
  form.fold.checked = false;
  filter();
});

form.addEventListener("input", (event) => {
  if (event.target === form.profile) location.assign(buildUrl(readFilters(), form.profile.value));
  else filter();
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const found = [...selection.operators];
  const meant = found.length === 1 ? found[0] : found.find(selection.search.names);
  if (meant) rows[data.operators.indexOf(meant)].querySelector("a").click();
  else stop?.focus();
});
for (const button of document.querySelectorAll("[data-clear]")) {
  button.addEventListener("click", () => {
    for (const box of form.querySelectorAll("input:checked")) box.checked = box === form.fold;
    form.q.value = "";
    form.q.focus();
    filter();
  });
}
byId("more").addEventListener("click", ({ currentTarget: button }) => {
  button.ariaExpanded = button.ariaExpanded === "false";
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || byId("panel").open || event.target.matches("input:not([type=checkbox])")) return;
  event.preventDefault();
  form.q.select();
  form.q.focus();
});
scroller.addEventListener("scroll", paintRowsInView);
addEventListener("resize", draw);
// An entry that the cell panel made can date from other filters.
addEventListener("popstate", () => location.search !== shownQuery && location.reload());
byId("page").addEventListener("refreshed", load);
load();
