// Sorts and filters the table of groups. Without scripts it is a plain table, with no dead controls.
for (const table of document.querySelectorAll("table.groups")) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator(undefined, { numeric: true });
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  const words = new Map(
    rows.map((row) => [row, plain([...row.querySelectorAll(".text")].map((cell) => cell.textContent).join(" "))]),
  );

  const filter = Object.assign(document.createElement("div"), { className: "filter" });
  const input = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter by name or finding" });
  const tally = document.createElement("output");
  input.setAttribute("aria-label", input.placeholder);
  filter.append(input, tally);
  table.parentElement.before(filter);

  const show = () => {
    const wanted = plain(input.value.trim());
    const kept = rows.filter((row) => words.get(row).includes(wanted));
    body.replaceChildren(...kept);
    tally.textContent = wanted ? `${kept.length} of ${rows.length} listed groups` : "";
  };
  input.addEventListener("input", show);

  headings.forEach((heading, column) => {
    const isText = heading.classList.contains("text");
    const valueOf = (row) => (isText ? row.cells[column].textContent : row.cells[column].dataset.value);
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((each) => each.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows.sort((first, second) => {
        const [a, b] = [valueOf(first), valueOf(second)];
        if (!a || !b) return !a - !b; // Empty cells go last, either way.
        return sign * (isText ? collator.compare(a, b) : a - b);
      });
      show();
    });
  });
}
