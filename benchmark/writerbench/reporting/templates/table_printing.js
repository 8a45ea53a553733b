// For printing, each table is replaced by blocks of columns that fit the page, with the current order of its rows.

// Return a copy of `table` with only the columns at `columnIndices`.
function copyColumns(table, columnIndices) {
  const copy = table.cloneNode(true);
  for (const row of copy.rows) {
    let end = 0;
    for (const cell of [...row.cells]) {
      const start = end;
      end += cell.colSpan;
      const span = columnIndices.filter((index) => start <= index && index < end).length;
      if (span) cell.colSpan = span;
      else cell.remove();
    }
  }
  copy.classList.add("print-block");
  return copy;
}

function removePrintBlocks() {
  for (const block of document.querySelectorAll(".print-block")) block.remove();
}

addEventListener("beforeprint", () => {
  removePrintBlocks();
  for (const table of document.querySelectorAll(".table-scroller table")) {
    const blocks = JSON.parse(table.dataset.printBlocks);
    if (blocks.length > 1) table.closest(".table-frame").append(...blocks.map((indices) => copyColumns(table, indices)));
  }
});
addEventListener("afterprint", removePrintBlocks);
