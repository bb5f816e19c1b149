// Sorts, filters and pages each table, and filters the plots. Text enters the page only as text nodes.
"use strict";

const MOST_CHOICES = 40; // a column of text gets a menu if it has no more values than this
const FEW_ROWS = 8; // a table with no more needs no filter
const collator = new Intl.Collator("en", { numeric: true });

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function menu(title, values, onchange) {
  const options = [...values].sort(collator.compare).map((value) => new Option(value, value));
  return element("select", { ariaLabel: title, onchange }, new Option(`${title}: all`, ""), ...options);
}

// A cell is "text", or ["text", value or null, "tone"].
const textOf = (cell) => (Array.isArray(cell) ? cell[0] : cell);
const valueOf = (cell) => (Array.isArray(cell) ? cell[1] : null);
const toneOf = (cell) => (Array.isArray(cell) && cell[2]) || "";

// In both directions, figures come first, then text, then blanks.
function byColumn(column, sign) {
  const kindOf = (cell) => (valueOf(cell) !== null ? 0 : textOf(cell) ? 1 : 2);
  return (first, second) => {
    const a = first[column], b = second[column];
    if (kindOf(a) !== kindOf(b)) return kindOf(a) - kindOf(b);
    return sign * (kindOf(a) === 0 ? valueOf(a) - valueOf(b) : collator.compare(textOf(a), textOf(b)));
  };
}

class Sheet {
  constructor(root) {
    this.rows = JSON.parse(root.querySelector("script").textContent); // each is its cells, then its detail
    this.heads = [...root.querySelectorAll("th")];
    this.body = root.querySelector("tbody");
    this.pageRows = Number(root.dataset.page);
    this.search = element("input", { type: "search", placeholder: "Filter by words", ariaLabel: "Filter by words" });
    this.search.oninput = () => this.filter();
    this.menus = this.heads.map((head, column) => this.menuFor(head, column));
    this.count = element("output");
    this.back = element("button", { onclick: () => this.show(this.first - this.pageRows) }, "Previous");
    this.next = element("button", { onclick: () => this.show(this.first + this.pageRows) }, "Next");
    this.heads.forEach((head, column) => {
      head.replaceChildren(element("button", {}, head.textContent));
      head.onclick = () => this.sort(column);
    });
    const tools = [this.search, ...this.menus.filter(Boolean), this.count, this.back, this.next];
    root.prepend(element("div", { className: "tools", hidden: this.rows.length <= FEW_ROWS }, ...tools));
    root.querySelector(".rest")?.remove();
    this.filter();
  }

  menuFor(head, column) {
    if (head.className !== "left") return null;
    const values = new Set(this.rows.map((row) => textOf(row[column])).filter(Boolean));
    const useful = values.size > 1 && values.size <= MOST_CHOICES && values.size < this.rows.length;
    return useful ? menu(head.textContent, values, () => this.filter()) : null;
  }

  sort(column) {
    const descending = this.heads[column].ariaSort === "ascending";
    this.heads.forEach((head) => head.removeAttribute("aria-sort"));
    this.heads[column].ariaSort = descending ? "descending" : "ascending";
    this.rows.sort(byColumn(column, descending ? -1 : 1));
    this.filter();
  }

  filter() {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const chosen = this.menus.flatMap((select, column) => (select?.value ? [[column, select.value]] : []));
    const hasWords = (row) => {
      row.words ??= row.slice(0, -1).map(textOf).join("\n").toLowerCase();
      return words.every((word) => row.words.includes(word));
    };
    this.matching = this.rows.filter(
      (row) => chosen.every(([column, value]) => textOf(row[column]) === value) && (!words.length || hasWords(row)),
    );
    this.show(0);
  }

  show(first) {
    const total = this.matching.length, last = Math.min(first + this.pageRows, total);
    const [from, to, all] = [first + 1, last, total].map((count) => count.toLocaleString("en"));
    this.first = first;
    this.body.replaceChildren(...this.matching.slice(first, last).map((row) => this.line(row)));
    this.count.value = total > this.pageRows ? `${from} to ${to} of ${all} rows` : `${all} row${total === 1 ? "" : "s"}`;
    this.back.hidden = this.next.hidden = total <= this.pageRows;
    this.back.disabled = first === 0;
    this.next.disabled = last === total;
  }

  line(row) {
    const cells = this.heads.map((head, column) =>
      element("td", { className: `${head.className} ${toneOf(row[column])}` }, textOf(row[column])),
    );
    const line = element("tr", {}, ...cells);
    if (!row.at(-1)) return line;
    const text = element("td", { colSpan: cells.length }, element("pre", {}, row.at(-1)));
    const detail = element("tr", { className: "detail" }, text);
    const onclick = () => {
      if (detail.isConnected) detail.remove();
      else line.after(detail);
      line.ariaExpanded = String(detail.isConnected);
    };
    const onkeydown = (event) => event.key === "Enter" && onclick();
    return Object.assign(line, { tabIndex: 0, ariaExpanded: "false", onclick, onkeydown });
  }
}

function filterPlots(root) {
  const figures = [...root.children];
  const menus = ["topic", "kind"].flatMap((key) => {
    const values = new Set(figures.map((figure) => figure.dataset[key]).filter(Boolean));
    return values.size > 1 ? [[key, menu(key, values, filter)]] : [];
  });
  function filter() {
    for (const figure of figures)
      figure.hidden = menus.some(([key, select]) => select.value && select.value !== figure.dataset[key]);
  }
  if (figures.length > 4) root.before(element("div", { className: "tools" }, ...menus.map(([, select]) => select)));
}

document.querySelectorAll(".sheet").forEach((root) => new Sheet(root));
document.querySelectorAll(".plots").forEach(filterPlots);
document.querySelectorAll("h2").forEach((heading, i) => {
  heading.id = `section-${i}`;
  document.querySelector("nav").append(element("a", { href: `#${heading.id}` }, heading.textContent));
});
