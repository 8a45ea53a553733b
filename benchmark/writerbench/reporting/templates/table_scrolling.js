// Horizontal scrolling of tables: sticky key columns, scroll buttons, and no partly visible numbers.
const CLIP_TOLERANCE = 4; // in pixels; less than the padding of a cell

function enableTableScrolling(frame) {
  const [controls, scroller] = frame.children;
  const [previousButton, nextButton] = controls.children;
  const table = scroller.firstElementChild;
  const headers = [...table.querySelectorAll("th[scope]")];
  const keyHeaders = headers.slice(0, Number(table.dataset.keyColumns));
  const valueHeaders = headers.slice(keyHeaders.length);

  // Return the left and right edges of the area beside the key columns, and the columns that extend beyond each.
  const measureColumns = () => {
    const left = keyHeaders.at(-1).getBoundingClientRect().right;
    const right = scroller.getBoundingClientRect().left + scroller.clientWidth;
    const before = valueHeaders.filter((header) => header.getBoundingClientRect().left < left - CLIP_TOLERANCE);
    const after = valueHeaders.filter((header) => header.getBoundingClientRect().right > right + CLIP_TOLERANCE);
    return { left, right, before, after };
  };

  const updateScrollState = () => {
    const { left, right, before, after } = measureColumns();
    // A column that is wider than the area can never be fully visible, so it is not masked.
    const clippedHeaders = [...before, ...after].filter((header) => header.offsetWidth <= right - left);
    for (const header of valueHeaders) {
      const isClipped = clippedHeaders.includes(header);
      if (header.classList.contains("clipped") === isClipped) continue;
      header.classList.toggle("clipped", isClipped);
      for (const row of table.tBodies[0].rows) row.cells[header.cellIndex].classList.toggle("clipped", isClipped);
    }
    controls.hidden = !before.length && !after.length;
    previousButton.textContent = `\u2190 ${before.length ? `${before.length} more` : "back"}`;
    nextButton.textContent = `${after.length || "no"} more column${after.length === 1 ? "" : "s"} \u2192`;
    previousButton.ariaDisabled = !before.length;
    nextButton.ariaDisabled = !after.length;
    frame.classList.toggle("overflows-right", after.length > 0);
  };

  const updateLayout = () => {
    const widths = keyHeaders.map((header) => header.getBoundingClientRect().width);
    scroller.style.setProperty("--first-column-width", `${widths[0]}px`);
    scroller.style.setProperty("--key-columns-width", `${widths.reduce((sum, width) => sum + width)}px`);
    scroller.style.setProperty("--header-height", `${table.tHead.offsetHeight}px`);
    updateScrollState();
  };

  // Scroll by as many columns as fit, without skipping one.
  const scrollColumns = (direction) => {
    const { left, right, before, after } = measureColumns();
    const fitsArea = (header) => header.getBoundingClientRect().left >= 2 * left - right;
    const target = direction > 0 ? after[0] : (before.find(fitsArea) ?? before.at(-1));
    if (target) scroller.scrollBy(target.getBoundingClientRect().left - left || direction * (right - left), 0);
  };

  for (const button of controls.children) {
    button.addEventListener("click", () => scrollColumns(Number(button.dataset.direction)));
  }
  scroller.addEventListener("scroll", updateScrollState);
  const observer = new ResizeObserver(updateLayout);
  for (const element of [scroller, ...headers]) observer.observe(element);
  updateLayout();
}

document.querySelectorAll(".table-frame").forEach(enableTableScrolling);
