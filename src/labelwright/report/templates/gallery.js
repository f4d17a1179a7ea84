const filters = document.querySelector(".filters");
const viewer = document.querySelector("dialog");
const more = document.querySelector("#more");
let room = 12;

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
    // Captions would hide the image; they come back under the pointer.
    figure.classList.toggle("crowded", visible > 12);
  }
  more.hidden = matching <= room;
  more.textContent = `Show all ${matching}`;
}

function open(figure) {
  viewer.querySelector("div").replaceChildren(figure.cloneNode(true));
  viewer.showModal();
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
filters.addEventListener("change", applyFilters);
applyFilters();
