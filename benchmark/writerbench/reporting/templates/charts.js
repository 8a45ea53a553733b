const MAX_HOVER_DISTANCE = 12; // in SVG user units

// Fade every series in `section` except `name`. If `name` is undefined, fade none.
function highlightSeries(section, name) {
  for (const series of section.querySelectorAll("[data-series]")) {
    series.classList.toggle("faded", name !== undefined && series.dataset.series !== name);
  }
}

// Return the distance from `position` to the line segment between two points.
function computeSegmentDistance(position, [x1, y1], [x2, y2]) {
  const squaredLength = (x2 - x1) ** 2 + (y2 - y1) ** 2 || 1;
  const projection = ((position.x - x1) * (x2 - x1) + (position.y - y1) * (y2 - y1)) / squaredLength;
  const fraction = Math.min(1, Math.max(0, projection));
  return Math.hypot(position.x - x1 - fraction * (x2 - x1), position.y - y1 - fraction * (y2 - y1));
}

// Return the series name and tooltip text nearest to the pointer, if within MAX_HOVER_DISTANCE.
// Distances are to line segments, so that a line also responds between its points.
function findNearestPoint(chart, event) {
  const position = new DOMPoint(event.clientX, event.clientY).matrixTransform(chart.getScreenCTM().inverse());
  const computeDistance = ([x, y]) => Math.hypot(position.x - x, position.y - y);
  let nearest = { distance: MAX_HOVER_DISTANCE };
  for (const series of chart.querySelectorAll("[data-points]")) {
    const points = JSON.parse(series.dataset.points);
    const hasLine = series.querySelector(":scope > path") !== null;
    points.forEach((point, index) => {
      const nextPoint = (hasLine && points[index + 1]) || point;
      const distance = computeSegmentDistance(position, point, nextPoint);
      const [, , text] = computeDistance(point) <= computeDistance(nextPoint) ? point : nextPoint;
      if (distance <= nearest.distance) nearest = { distance, name: series.dataset.series, text };
    });
  }
  return nearest;
}

// Show the value nearest to the pointer, and fade the other series.
function enableChartPointer(chart) {
  const section = chart.closest("section");
  const showNearestPoint = (event) => {
    const { name, text } = findNearestPoint(chart, event);
    highlightSeries(section, name ?? event.target.closest("[data-series]")?.dataset.series);
    showTooltip(text && `${name}\n${text}`, new DOMRect(event.clientX, event.clientY, 0, 8));
  };
  chart.addEventListener("pointermove", showNearestPoint);
  chart.addEventListener("click", showNearestPoint);
  chart.addEventListener("pointerleave", () => {
    highlightSeries(section, undefined);
    hideTooltip();
  });
}

// Select a point with the left and right arrow keys, and a series with the up and down arrow keys.
function enableChartKeyboard(chart) {
  const container = chart.parentElement;
  const allSeries = [...chart.querySelectorAll("[data-points]")].reverse(); // the first series is drawn last
  if (!allSeries.length) return;
  const cursor = Object.assign(document.createElement("span"), { className: "chart-cursor", hidden: true });
  container.append(cursor);
  let [seriesIndex, pointIndex] = [0, 0];
  const moveCursor = ([pointStep, seriesStep]) => {
    seriesIndex = clamp(seriesIndex + seriesStep, 0, allSeries.length - 1);
    const { series: name, points: encodedPoints } = allSeries[seriesIndex].dataset;
    const points = JSON.parse(encodedPoints);
    pointIndex = clamp(pointIndex + pointStep, 0, points.length - 1);
    const [x, y, text] = points[pointIndex];
    const { width, height } = chart.viewBox.baseVal;
    Object.assign(cursor.style, { left: `${(100 * x) / width}%`, top: `${(100 * y) / height}%` });
    cursor.hidden = false;
    cursor.scrollIntoView({ block: "nearest" });
    highlightSeries(chart.closest("section"), name);
    showTooltip(`${name}\n${text}`, cursor);
  };
  container.addEventListener("focus", () => container.matches(":focus-visible") && moveCursor([0, 0]));
  container.addEventListener("keydown", (event) => handleArrowKey(event, moveCursor));
  container.addEventListener("blur", () => {
    cursor.hidden = true;
    highlightSeries(chart.closest("section"), undefined);
  });
}

// Return the SVG source of `chart`, without the classes that `highlightSeries` sets.
function serializeChart(chart) {
  const copy = chart.cloneNode(true);
  for (const series of copy.querySelectorAll("[data-series]")) series.removeAttribute("class");
  return new XMLSerializer().serializeToString(copy);
}

for (const chart of document.querySelectorAll(".charts svg")) {
  enableChartPointer(chart);
  enableChartKeyboard(chart);
  const link = chart.closest("figure").querySelector("a[download$='.svg']");
  link.addEventListener("click", () => {
    link.href = URL.createObjectURL(new Blob([serializeChart(chart)], { type: "image/svg+xml" }));
  });
}
