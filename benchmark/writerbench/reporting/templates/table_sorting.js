// Sort the table by the column of `header`, with the best value first. A second call reverses the order.
function sortTable(header) {
  const table = header.closest("table");
  const isNumeric = header.classList.contains("number");
  const currentOrder = header.getAttribute("aria-sort");
  const isAscending = currentOrder ? currentOrder === "descending" : header.dataset.firstOrder === "ascending";
  for (const sortedHeader of table.querySelectorAll("[aria-sort]")) sortedHeader.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", isAscending ? "ascending" : "descending");

  const sign = isAscending ? 1 : -1;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent; // empty cells sort last
    return sign * (isNumeric ? a.dataset.value - b.dataset.value : a.textContent.localeCompare(b.textContent));
  });
  table.tBodies[0].append(...rows);
  table.parentElement.scrollTop = 0;
}

for (const button of document.querySelectorAll("th[data-first-order] button")) {
  button.addEventListener("click", () => sortTable(button.parentElement));
}
