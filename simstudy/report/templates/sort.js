// A heading sorts its table: ascending, then descending, then back to the report's order.
for (const table of document.querySelectorAll(".table table")) {
  const body = table.tBodies[0];
  const original = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const words = new Intl.Collator("en", { numeric: true });
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const next = { null: "ascending", ascending: "descending" }[heading.getAttribute("aria-sort")];
    headings.forEach((other) => other.removeAttribute("aria-sort"));
    table.classList.toggle("sorted", Boolean(next));
    const rows = [...original];
    if (next) {
      heading.setAttribute("aria-sort", next);
      const sign = next === "ascending" ? 1 : -1;
      rows.sort((first, second) => {
        const cells = [first.cells[column], second.cells[column]];
        if (!("v" in cells[0].dataset)) return sign * words.compare(...cells.map((c) => c.textContent));
        const [a, b] = cells.map((c) => parseFloat(c.dataset.v.replace("inf", "Infinity")));
        // Cells without a value go last in either direction.
        return isNaN(a) || isNaN(b) ? isNaN(a) - isNaN(b) : sign * ((a > b) - (a < b));
      });
    }
    body.append(...rows);
  }));
}
