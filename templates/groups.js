const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// An apostrophe keeps a spreadsheet from running a name as a formula. In a cell it is unseen, but copied.
const isFormula = (text) => /^\s*[=+\-@]/.test(text.normalize("NFKC")) && !Number.isFinite(Number(text));
const guard = (cell) => {
  if (isFormula(cell.textContent)) cell.prepend(make("span", { textContent: "'", style: "font-size: 0", ariaHidden: true }));
};

// Sorts, filters and downloads the table of groups. Without scripts it is a plain table, with no dead controls.
for (const table of document.querySelectorAll("table.groups")) {
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  const titles = headings.map((heading) => heading.textContent);
  const isText = headings.map((heading) => heading.classList.contains("text"));
  const collator = new Intl.Collator(undefined, { numeric: true });
  const counted = (amount) => amount.toLocaleString("en");

  // The file holds rows for the first groups, and bare columns of values for the others.
  const groups = [...body.rows].map((row) => ({
    row,
    values: [...row.cells].map((cell, at) =>
      isText[at] ? cell.textContent : "value" in cell.dataset ? Number(cell.dataset.value) : null),
  }));
  body.querySelectorAll("td.text").forEach(guard);
  const mostShown = groups.length;
  const decimals = titles.map((_, at) =>
    groups.reduce((most, { row }) => Math.max(most, /\.(\d+)$/.exec(row.cells[at].textContent)?.[1].length ?? 0), 0));
  const others = Object.values(JSON.parse(document.getElementById("other-groups")?.textContent ?? "[{}]")[0]);
  others[0]?.forEach((_, index) => groups.push({ values: others.map((column) => column[index]) }));
  const total = Number(table.dataset.total ?? groups.length);

  const written = (value, at) => {
    if (value === null || isText[at]) return value ?? "";
    const places = { minimumFractionDigits: decimals[at], maximumFractionDigits: decimals[at] };
    const tooSmall = !Number.isInteger(value) && Math.abs(value) < 100 * 10 ** -decimals[at];
    return tooSmall ? value.toPrecision(4) : value.toLocaleString("en", places);
  };
  const rowOf = (group) => {
    if (!group.row) {
      const cells = group.values.map((value, at) => make("td", { textContent: written(value, at), className: isText[at] ? "text" : "" }));
      (group.row = make("tr")).append(...cells);
      guard(cells[0]);
    }
    return group.row;
  };

  // Letters that Unicode does not split into a plain one and an accent.
  const SPELT = { ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ı: "i", "'": "", "’": "" };
  const wordsOf = (text) =>
    text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/./g, (letter) => SPELT[letter] ?? letter)
      .match(/[\p{L}\p{N}]+/gu) ?? [];
  const input = make("input", { type: "search", placeholder: "Filter by name or finding" });
  const matching = () => {
    const typed = wordsOf(input.value);
    if (!typed.length) return groups.filter(({ values }) => values[0].includes(input.value.trim()));
    // "Run 10" names the column as well as the group, and "10" must not find 110.
    const wanted = typed.filter((word) => typed.length === 1 || !wordsOf(titles[0]).includes(word))
      .map((word) => new RegExp(/^\d/.test(word) ? `(?<!\\d)0*${word}` : word));
    const kept = groups.filter((group) => {
      group.words ??= wordsOf(group.values.filter((_, at) => isText[at]).join(" ")).join(" ");
      return wanted.every((word) => word.test(group.words));
    });
    return kept.length || !wordsOf(titles[0]).includes(typed.join(" ")) ? kept : groups;
  };

  const tally = make("output");
  const show = () => {
    const kept = matching();
    body.replaceChildren(...kept.slice(0, mostShown).map(rowOf));
    tally.textContent = kept.length < groups.length ? `${counted(kept.length)} of ${counted(groups.length)} groups` : "";
    if (groups.length > mostShown) {
      const reach = groups.length < total ? `the ${counted(groups.length)} of ${counted(total)} groups most in need of attention` : `all ${counted(total)} groups`;
      const cut = kept.length > mostShown ? `The first ${counted(mostShown)} rows are shown. ` : "";
      table.createCaption().textContent = `${cut}Sorting, the filter and the download cover ${reach}.`;
    }
  };
  input.setAttribute("aria-label", input.placeholder);
  input.addEventListener("input", show);

  const download = make("button", { textContent: "Download CSV" });
  download.addEventListener("click", () => {
    const field = (value) => typeof value !== "string" ? value ?? ""
      : `"${(isFormula(value) ? `'${value}` : value).replaceAll('"', '""')}"`;
    const lines = [titles, ...matching().map(({ values }) => values)].map((values) => `${values.map(field).join()}\r\n`);
    const file = new Blob(["\ufeff", lines.join("")], { type: "text/csv" });
    make("a", { href: URL.createObjectURL(file), download: "groups.csv" }).click();
  });

  const controls = make("div", { className: "filter" });
  controls.append(input, download, tally);
  table.parentElement.before(controls);
  for (const link of document.querySelectorAll('a[href="#groups"]')) {
    link.addEventListener("click", () => setTimeout(() => input.focus({ preventScroll: true })));
  }

  headings.forEach((heading, column) => {
    const button = make("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const isEmpty = (value) => value === null || value === "";
      groups.sort(({ values: { [column]: a } }, { values: { [column]: b } }) => {
        if (isEmpty(a) || isEmpty(b)) return isEmpty(a) - isEmpty(b); // Empty cells go last, either way.
        return sign * (isText[column] ? collator.compare(a, b) : a - b);
      });
      show();
      table.parentElement.scrollTop = 0;
    });
  });

  // A link from an earlier run may name a group that has no page in this one: show its row.
  const sought = /^#(.+)-[0-9a-f]{8}$/.exec(decodeURIComponent(location.hash));
  if (sought && !document.getElementById(sought[0].slice(1))) {
    input.value = sought[1].replaceAll("-", " ");
    addEventListener("load", () => document.getElementById("groups")?.scrollIntoView());
  }
  show();
}

document.querySelectorAll("table:not(.groups) td.text").forEach(guard);

// Where a phone folds a table that needs no headings to sort by, each cell gets its column's name.
for (const table of document.querySelectorAll("table.folded:not(.groups):has(thead)")) {
  [...table.tHead.rows[0].cells].forEach((cell, at) => table.style.setProperty(`--title-${at + 1}`, JSON.stringify(cell.textContent || "\u00a0")));
  table.classList.toggle("labelled", table.tHead.rows[0].cells.length <= 16);
}
