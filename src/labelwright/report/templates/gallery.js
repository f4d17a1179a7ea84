const filters = document.querySelector(".filters");
const viewer = document.querySelector("dialog");
const more = document.querySelector("#more");
const legend = document.querySelectorAll("#legend button");
const ruler = document.createElement("canvas").getContext("2d");
const FONT = 11;
// The share of an image that captions may cover. The other boxes name themselves under the pointer.
const MOST_COVERED = 0.12;
let room = 12;

function shape(name, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

// Each caption takes the first place at its box that no other has taken, or is left out.
function drawCaptions(svg, scale) {
  const { width: across, height: down } = svg.viewBox.baseVal;
  const layer = shape("g", { class: "captions", "font-size": FONT / scale });
  const height = (FONT + 4) / scale;
  const taken = [];
  let spare = MOST_COVERED * across * down;
  ruler.font = `${FONT}px system-ui, sans-serif`;
  for (const box of [...svg.querySelectorAll(".box:not([hidden])")].reverse()) {
    const [x, y, side, tall] = ["x", "y", "width", "height"].map(
      (key) => box.firstChild[key].baseVal.value,
    );
    const width = (ruler.measureText(box.textContent).width + 6) / scale;
    const left = Math.max(0, Math.min(x, across - width));
    const isFree = (top) =>
      top >= 0 &&
      top + height <= down &&
      taken.every(([x1, y1, x2]) => x2 <= left || left + width <= x1 || Math.abs(y1 - top) >= height);
    const top = [y - height, y, y + tall, y + tall - height].find(isFree);
    if (top === undefined || (taken.length && (width * height > spare || side * 6 < width))) continue;
    taken.push([left, top, left + width]);
    spare -= width * height;
    const caption = shape("g", { style: box.getAttribute("style") });
    const text = shape("text", { x: left + 3 / scale, y: top + FONT / scale });
    text.textContent = box.textContent;
    caption.append(shape("rect", { x: left, y: top, width, height }), text);
    layer.append(caption);
  }
  svg.querySelector(".captions")?.remove();
  svg.append(layer);
}

function drawAllCaptions() {
  const shown = document.querySelectorAll("#gallery figure:not([hidden]) svg, dialog[open] svg");
  const scales = [...shown].map((svg) => svg.getScreenCTM().a);
  shown.forEach((svg, at) => drawCaptions(svg, scales[at]));
}

function applyFilters() {
  const shown = new Set([...filters.querySelectorAll("input:checked")].map((input) => input.value));
  const chosen = filters.querySelector("select").value;
  let matching = 0;
  for (const figure of document.querySelectorAll("#gallery figure")) {
    let visible = 0;
    for (const label of figure.querySelectorAll("[data-kind]")) {
      const show = shown.has(label.dataset.kind) && (!chosen || label.dataset.class === chosen);
      label.toggleAttribute("hidden", !show);
      visible += show && label.classList.contains("box");
    }
    figure.hidden = (Boolean(chosen) && !visible) || ++matching > room;
  }
  for (const key of legend) key.ariaPressed = key.value === chosen;
  drawAllCaptions();
  more.hidden = matching <= room;
  more.textContent = `Show all ${matching}`;
}

function open(figure) {
  viewer.querySelector("div").replaceChildren(figure.cloneNode(true));
  viewer.showModal();
  drawAllCaptions();
}

for (const figure of document.querySelectorAll("#gallery figure")) {
  figure.addEventListener("click", () => open(figure));
  figure.addEventListener("keyup", (event) => event.key === "Enter" && open(figure));
}
viewer.addEventListener("click", (event) => event.target === viewer && viewer.close());
viewer.addEventListener("mouseover", (event) => {
  const label = event.target.closest("tr")?.dataset.label;
  for (const box of viewer.querySelectorAll(".box")) {
    box.classList.toggle("pointed", box.dataset.label === label);
  }
});
more.addEventListener("click", () => {
  room = Infinity;
  applyFilters();
});
for (const key of legend) {
  key.addEventListener("click", () => {
    filters.querySelector("select").value = key.ariaPressed === "true" ? "" : key.value;
    applyFilters();
  });
}
addEventListener("resize", drawAllCaptions);
filters.addEventListener("change", applyFilters);
applyFilters();
