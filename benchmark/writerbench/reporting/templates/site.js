// The block keeps these names out of the global scope, which the report's scripts share.
{
  const methodRows = [...document.querySelectorAll("tr[data-name]")];
  const entryDetails = [...document.querySelectorAll("[data-entry]")];
  const detailsByName = new Map(entryDetails.map((item) => [item.dataset.entry, item]));

  // Link the name in each entry's row to its details.
  for (const row of methodRows.filter((row) => !row.classList.contains("quoted"))) {
    const details = detailsByName.get(row.dataset.name);
    if (!details) continue;
    const link = Object.assign(document.createElement("a"), { href: `#${details.id}` });
    link.append(...row.cells[0].childNodes);
    link.addEventListener("click", () => (details.open = true));
    row.cells[0].append(link);
  }

  // Hide the rows that have an unchecked flag, and say how many entries that is.
  document.getElementById("filters")?.addEventListener("change", ({ currentTarget: form }) => {
    const excludedFlags = [...form.querySelectorAll("input:not(:checked)")].map((input) => input.value);
    for (const row of methodRows) {
      row.hidden = row.dataset.flags.split(" ").some((flag) => excludedFlags.includes(flag));
    }
    const hiddenNames = new Set(methodRows.filter((row) => row.hidden).map((row) => row.dataset.name));
    // A series has the label of its row.
    const hiddenLabels = new Set(methodRows.filter((row) => row.hidden).map((row) => row.cells[0].textContent));
    for (const series of document.querySelectorAll("[data-series]")) {
      series.style.visibility = hiddenLabels.has(series.dataset.series) ? "hidden" : "";
    }
    form.querySelector("output").textContent = hiddenNames.size
      ? `Hidden rows: ${hiddenNames.size}. Bold and ~ still compare with all rows.`
      : "";
  });
}
