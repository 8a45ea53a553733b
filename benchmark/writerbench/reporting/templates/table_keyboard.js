// A table body is one tab stop. The arrow keys move between its cells, and a focused cell shows its tooltip.
function enableTableKeyboard(table) {
  const body = table.tBodies[0];
  const listVisibleRows = () => [...body.rows].filter((row) => !row.hidden);
  body.tabIndex = 0;
  for (const cell of body.querySelectorAll("td")) cell.tabIndex = -1;

  body.addEventListener("focus", () => listVisibleRows()[0]?.cells[table.dataset.keyColumns]?.focus());
  // While a cell has the focus, the body is not a tab stop, so that Shift+Tab leaves it.
  body.addEventListener("focusin", () => (body.tabIndex = -1));
  body.addEventListener("focusout", () => (body.tabIndex = 0));
  body.addEventListener("keydown", (event) =>
    handleArrowKey(event, ([columnStep, rowStep]) => {
      const rows = listVisibleRows();
      const row = rows[rows.indexOf(event.target.parentElement) + rowStep];
      row?.cells[event.target.cellIndex + columnStep]?.focus();
    }),
  );
  table.addEventListener("focusin", ({ target }) => {
    const cell = target.closest("td, th");
    if (!cell) return;
    const isKeyboardFocus = target.matches(":focus-visible");
    if (isKeyboardFocus) cell.scrollIntoView({ block: "nearest", inline: cell.matches(".clipped") ? "start" : "nearest" });
    if (isKeyboardFocus || cell === target) showTooltip(cell.title, cell);
  });
}

document.querySelectorAll(".table-scroller table").forEach(enableTableKeyboard);
