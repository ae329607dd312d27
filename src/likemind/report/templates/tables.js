// Every table sorts by a click on a heading, and unfolds. Without scripts, all rows show.
{
  const makeButton = (contents, onclick) => {
    const button = Object.assign(document.createElement("button"), { type: "button", onclick });
    button.append(...contents);
    return button;
  };

  const sortBy = (table, heading) => {
    const first = "highestFirst" in heading.dataset ? -1 : 1;
    const direction = { ascending: -1, descending: 1 }[heading.ariaSort] ?? first;
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    const compare = (one, other) => {
      const [a, b] = [one, other].map((row) => row.cells[heading.cellIndex]);
      if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // blanks last
      if ("value" in a.dataset) return direction * (a.dataset.value - b.dataset.value);
      return direction * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    };
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(compare));
  };

  for (const table of document.querySelectorAll(".table table")) {
    let unfold = () => {};
    if (table.querySelector("tr.folded")) {
      const more = makeButton([`Show all ${table.tBodies[0].rows.length} rows`], () => unfold());
      more.className = "more";
      table.classList.add("brief");
      table.parentNode.after(more);
      unfold = () => {
        table.classList.remove("brief");
        more.remove();
      };
    }
    for (const heading of table.tHead.rows[0].cells) {
      heading.append(makeButton(heading.childNodes, () => {
        unfold();
        sortBy(table, heading);
      }));
    }
  }
}
