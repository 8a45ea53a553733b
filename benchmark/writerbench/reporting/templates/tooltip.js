// The tooltip of tables and charts, and the arrow keys that move it.
const ARROW_KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const TOOLTIP_GAP = 6; // in pixels
const tooltip = document.getElementById("tooltip");
let tooltipAnchor;

function clamp(value, minimum, maximum) {
  return Math.max(minimum, Math.min(value, maximum));
}

// If `event` is an arrow key without a modifier, call `move` with its horizontal and vertical step.
function handleArrowKey(event, move) {
  if (!ARROW_KEY_STEPS[event.key] || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  move(ARROW_KEY_STEPS[event.key]);
}

// Show `text` below `anchor`, an element or a DOMRect, or above it if there is no space. Hide it if `text` is empty.
function showTooltip(text, anchor) {
  tooltip.hidden = !text;
  tooltip.textContent = text ?? "";
  tooltipAnchor = anchor;
  if (text) positionTooltip();
}

function positionTooltip() {
  const { left, top, bottom } = tooltipAnchor.getBoundingClientRect?.() ?? tooltipAnchor;
  const fitsBelow = bottom + TOOLTIP_GAP + tooltip.offsetHeight <= innerHeight;
  tooltip.style.left = `${clamp(left, 0, document.documentElement.clientWidth - tooltip.offsetWidth - TOOLTIP_GAP)}px`;
  tooltip.style.top = `${fitsBelow ? bottom + TOOLTIP_GAP : top - TOOLTIP_GAP - tooltip.offsetHeight}px`;
}

function hideTooltip() {
  showTooltip("");
}

addEventListener("scroll", () => (tooltipAnchor instanceof Element ? positionTooltip() : hideTooltip()), true);
addEventListener("focusout", hideTooltip);
addEventListener("keydown", ({ key }) => key === "Escape" && hideTooltip());
