
"use strict";
const SMALLEST_SCALE = 0.7;
const names = new Intl.Collator("en", { numeric: true });

function button(label, action) {
  const element = Object.assign(document.createElement("button"), { type: "button", textContent: label });
  element.addEventListener("click", action);
  return element;
}

// Numbers come first, then text, then cells without a value, whichever way the column is sorted.
function sortKey(cell) {
  const value = Number(cell.dataset.value?.replace("inf", "Infinity"));
  if (!Number.isNaN(value)) return { rank: 0, value };
  const text = cell.textContent;
  return { rank: text && !cell.matches(".missing, .absent") ? 1 : 2, text };
}

function sorted(rows, column, sign) {
  const moving = rows.filter(row => !row.matches(".strong")).map(row => ({ row, ...sortKey(row.cells[column]) }));
  moving.sort((a, b) => a.rank - b.rank || sign * (a.rank ? names.compare(a.text, b.text) : a.value - b.value));
  let next = 0;
  return rows.map(row => (row.matches(".strong") ? row : moving[next++].row)); // Totals keep their place.
}

function makeSortable(table) {
  const body = table.tBodies[0], rows = [...body.rows], heads = [...table.querySelectorAll("thead th")];
  heads.forEach((head, column) => {
    const cycle = head.matches(".number") ? ["descending", "ascending"] : ["ascending", "descending"];
    head.replaceChildren(button(head.textContent, () => {
      const order = cycle[cycle.indexOf(head.getAttribute("aria-sort")) + 1];
      heads.forEach(other => other.removeAttribute("aria-sort"));
      if (order) head.setAttribute("aria-sort", order);
      body.replaceChildren(); // Taking rows out one by one is slow.
      for (const row of order ? sorted(rows, column, order === "ascending" ? 1 : -1) : rows) body.append(row);
      if (table.getBoundingClientRect().top < 0) table.scrollIntoView();
    }));
  });
}

const levelOf = row => Number(row.style.getPropertyValue("--level"));

function makeTree(table) {
  const rows = [...table.tBodies[0].rows];
  const update = () => {
    let deepest = 0;
    for (const row of rows) {
      row.hidden = levelOf(row) > deepest;
      if (!row.hidden) deepest = levelOf(row) + row.matches(".open");
    }
  };
  for (const row of table.querySelectorAll("tr.parent")) {
    const control = button(row.cells[0].textContent, () => {
      control.setAttribute("aria-expanded", row.classList.toggle("open"));
      update();
      fitTables();
    });
    control.setAttribute("aria-expanded", false);
    row.cells[0].replaceChildren(control);
  }
  update();
  const outermost = rows.filter(row => row.matches(".parent") && !levelOf(row));
  if (outermost.length === 1) outermost[0].querySelector("button").click(); // A wrapper alone shows nothing.
}

// Text wraps, but numbers do not. A table that is still too wide gets a smaller font, or else wraps its rows.
function fitTables() {
  const tables = [...document.querySelectorAll("table")].filter(table => !table.closest("details:not([open])"));
  for (const table of tables) {
    table.style.zoom = "";
    table.classList.remove("wrapped");
  }
  const scales = tables.map(table => table.parentNode.clientWidth / table.offsetWidth);
  tables.forEach((table, index) => {
    if (scales[index] < SMALLEST_SCALE) wrapRows(table);
    else if (scales[index] < 0.999) table.style.zoom = 0.98 * scales[index];
  });
}

function wrapRows(table) {
  const labels = [...table.querySelectorAll("thead th")].map(head => head.textContent);
  for (const row of table.tBodies[0].rows) {
    [...row.cells].forEach((cell, index) => (cell.dataset.label = labels.at(index - row.cells.length) ?? ""));
  }
  table.classList.add("wrapped");
}

function unfold(hash) {
  document.getElementById(hash.slice(1))?.setAttribute("open", "");
}

function markup(element) {
  const entities = { "&": "&amp;", "<": "&lt;", ">": "&gt;", "\n": "<br>" };
  return element.textContent.replace(/[&<>\n]/g, character => entities[character]);
}

// Word reads inline styles only, and must get black on white from a dark page too.
function forWord(section) {
  const font = size => `font-family:'Times New Roman',serif;font-size:${size}pt;color:#000;`;
  const cell = each => {
    let style = `${font(10)}border:.5pt solid #000;padding:1.5pt 4pt;vertical-align:top;`;
    style += `text-align:${each.matches(".number") ? "right" : "left"};`;
    if (each.matches("th, .strong td")) style += "font-weight:bold;";
    if (each.matches("thead th")) style += "background:#e7e6e6;";
    if (each.matches(".missing")) style += "background:#ffff00;";
    if (!each.cellIndex) style += `padding-left:${4 + 12 * levelOf(each.parentNode)}pt;`;
    if (each.matches(".absent")) style += "font-style:italic;";
    return `<td rowspan="${each.rowSpan}" style="${style}">${markup(each)}</td>`;
  };
  const rows = part => [...section.querySelectorAll(`${part} tr:not([hidden])`)]
    .map(row => `<tr>${[...row.cells].map(cell).join("")}</tr>`).join("");
  const lines = (selector, style) => [...section.querySelectorAll(selector)]
    .map(line => `<p style="${style}">${markup(line)}</p>`).join("");
  return `<meta charset="utf-8">${lines("h3", `${font(10)}font-weight:bold`)}`
    + `<table border="1" cellspacing="0" style="border-collapse:collapse">`
    + `<thead>${rows("thead")}</thead><tbody>${rows("tbody")}</tbody></table>${lines(".note", font(9))}`;
}

function tabSeparated(table) {
  const field = cell => {
    const text = cell.textContent.replace(/\s+/g, " ");
    return !cell.matches(".value") && /^ ?[=+\-@"]/.test(text) ? `'${text}` : text;
  };
  const width = table.rows[0]?.cells.length;
  return [...table.rows].filter(row => !row.hidden)
    .map(row => "\t".repeat(width - row.cells.length) + [...row.cells].map(field).join("\t")).join("\n");
}

// The copy event works in a page opened from a file, where navigator.clipboard may be absent or ask first.
function copy(section, control) {
  const fill = event => {
    event.clipboardData.setData("text/html", forWord(section));
    event.clipboardData.setData("text/plain", tabSeparated(section.querySelector("table")));
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  control.textContent = document.execCommand("copy") ? "Copied" : "Copying is blocked";
  document.removeEventListener("copy", fill);
  setTimeout(() => (control.textContent = "Copy for Word"), 2000);
}

document.querySelectorAll("table.sortable").forEach(makeSortable);
document.querySelectorAll("table.tree").forEach(makeTree);
for (const section of document.querySelectorAll("section.table")) {
  const control = button("Copy for Word", () => copy(section, control));
  control.className = "copy";
  section.querySelector("header").append(control);
}
for (const section of document.querySelectorAll("section.shortened")) {
  const count = section.querySelector("tbody").rows.length.toLocaleString("en");
  const control = button(`These are the first 500 rows. Show all ${count}`, () => {
    section.classList.remove("shortened");
    control.remove();
    fitTables();
  });
  control.className = "all";
  section.querySelector(".scroll").after(control);
}
for (const image of document.images) image.addEventListener("click", () => image.classList.toggle("zoomed"));
for (const link of document.querySelectorAll("nav a")) link.addEventListener("click", () => unfold(link.hash));
addEventListener("resize", fitTables);
addEventListener("toggle", fitTables, { capture: true });
unfold(location.hash);
fitTables();
