const zoomDialog = document.getElementById("zoom");

// An image that is displayed several times is embedded once. Copy its URL to the other occurrences.
const embeddedImages = [...document.querySelectorAll("img[data-image-id][src]")];
const urlsById = new Map(embeddedImages.map((image) => [image.dataset.imageId, image.src]));
for (const image of document.querySelectorAll("img[data-image-id]:not([src])")) {
  image.src = urlsById.get(image.dataset.imageId);
}

// Open `figure` in the dialog, together with its query for comparison.
function enlargeFigure(figure) {
  const query = figure.closest(".pages").querySelector(".query");
  const figures = new Set(query ? [query, figure] : [figure]);
  zoomDialog.lastElementChild.replaceChildren(...[...figures].map((element) => element.cloneNode(true)));
  for (const button of zoomDialog.querySelectorAll(".enlarge")) button.replaceWith(button.firstElementChild);
  zoomDialog.showModal();
}

for (const button of document.querySelectorAll(".pages .enlarge")) {
  button.addEventListener("click", () => enlargeFigure(button.closest("figure")));
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset.fullPage) {
    const image = Object.assign(new Image(), { src: target.dataset.fullPage, alt: "Full page" });
    zoomDialog.lastElementChild.replaceChildren(image);
    zoomDialog.open || zoomDialog.showModal();
    zoomDialog.querySelector("button").focus(); // the button that had the focus may have been replaced
  } else if (target.closest("#zoom") && !target.closest("a, form button")) {
    zoomDialog.close();
  }
});
