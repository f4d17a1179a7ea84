// One whole image: the stage, and beside it the boxes with their reasons.

import { imageUrl } from "./api.js";
import { classButton, classKeys } from "./classes.js";
import {
  VERDICT_SIGNS,
  button,
  classColour,
  counted,
  html,
  percent,
  svg,
  toast,
  verdictName,
} from "./dom.js";
import { Editor } from "./editor.js";
import { ARROWS } from "./keys.js";
import { Stage } from "./stage.js";

export const imagesOf = (card) => [imageUrl(card.ticket.item)];

export function mount(card, session) {
  const editor = new Editor(card, session, redraw);
  const stage = (editor.stage = new Stage(card, imagesOf(card)[0], editor));
  stage.image.addEventListener("error", () =>
    toast("This image can't be loaded. Skip it with K.", 10),
  );
  const [palette, tools] = [html("div", { class: "classes" }), html("div", { class: "tools" })];
  const caption = html("h2");
  const list = html("ol", { class: "boxes" });
  const name = (chosen) => editor.name(chosen);
  const skip = () =>
    session.submit(card.ticket.kind === "ruling" ? [] : [{ ticket: card.ticket, skip: true }]);

  /** The box up close, so that a small one can be judged without zooming. */
  function loupe([x1, y1, x2, y2]) {
    const margin = Math.max(x2 - x1, y2 - y1, 40) / 8;
    return svg(
      "svg",
      {
        class: "loupe",
        viewBox: `${x1 - margin} ${y1 - margin} ${x2 - x1 + 2 * margin} ${y2 - y1 + 2 * margin}`,
      },
      svg("image", { href: stage.image.src, width: card.width, height: card.height }),
      svg("rect", { x: x1, y: y1, width: x2 - x1, height: y2 - y1 }),
    );
  }

  /** Enter confirms the box with its text; Escape only leaves the field. */
  function textField(entry) {
    let keys = 0;
    return html("input", {
      class: "text",
      "aria-label": "Text in the box",
      placeholder: "Its text (T)",
      spellcheck: "false",
      maxlength: 2000,
      value: entry.text ?? "",
      oninput: (event) => editor.retype(entry, event.target.value, keys++ === 0),
      onkeydown: (event) => {
        if (event.isComposing) return;
        if (event.key === "Enter") editor.decide(true);
        else if (event.key === "Escape") redraw();
      },
    });
  }

  function editText() {
    const field = list.querySelector("input");
    field?.focus();
    field?.setSelectionRange(field.value.length, field.value.length);
  }

  function entryOf(entry) {
    const selected = entry === editor.selected;
    const verdict = verdictName(entry.verdict);
    const summary = html(
      "div",
      { onclick: () => editor.select(entry) },
      html("b", {}, VERDICT_SIGNS[verdict]),
      html("span", {}, entry.name ?? "ignored region", entry.ignore && " (crowd)"),
      entry.text && html("q", {}, entry.text),
      html("small", {}, entry.score === undefined ? entry.state : entry.score.toFixed(2)),
    );
    const details =
      selected &&
      html(
        "aside",
        {},
        loupe(entry.box),
        card.has_text && textField(entry),
        entry.score !== undefined && html("p", {}, entry.state, entry.reasons.length ? ":" : "."),
        html(
          "ul",
          {},
          entry.reasons.map((reason) => html("li", {}, reason)),
        ),
        entry.alternatives.length > 0 &&
          html(
            "p",
            {},
            "Or: ",
            entry.alternatives
              .slice(0, 3)
              .map(([other, share]) =>
                button(`${other} ${percent(share)}`, null, () => name(other)),
              ),
          ),
        html(
          "p",
          {},
          button("Confirm", "Y", () => editor.decide(true)),
          button("Reject", "N", () => editor.decide(false)),
        ),
      );
    const look = `${verdict} ${selected ? "selected" : ""}`;
    return html(
      "li",
      { class: look, colour: classColour(card.classes, entry.name) },
      summary,
      details,
    );
  }

  function redraw() {
    const faint = card.boxes.filter((entry) => entry.faint && entry.verdict === null).length;
    const toggle = (text, key, setting) =>
      button(text, key, () => editor.toggle(setting), editor[setting] && "on");
    caption.textContent = editor.selected ? "Name the selected box" : "Class to draw";
    palette.replaceChildren(
      ...card.classes.map((one) =>
        classButton(
          card.classes,
          one,
          name,
          one === (editor.selected ?? { name: editor.current }).name,
        ),
      ),
    );
    tools.replaceChildren(
      toggle("Click to box", "S", "segmenting"),
      ...(faint ? [toggle(counted(faint, "low score", "low scores"), "M", "showsFaint")] : []),
    );
    const entries = editor.visible().map(entryOf);
    const advice = "Drag on the image to draw a box. When every object has one, press Enter.";
    list.replaceChildren(...(entries.length ? entries : [html("p", { class: "faint" }, advice)]));
    requestAnimationFrame(() =>
      list.querySelector(".selected")?.scrollIntoView({ block: "nearest" }),
    );
    stage.element.classList.toggle("segmenting", editor.segmenting);
    stage.draw();
  }

  const nudge = (modifier, grip, hint) => ({
    keys: Object.keys(ARROWS).map((key) => `${modifier}+${key}`),
    shown: `${modifier} ←→`,
    hint,
    repeats: true,
    run: (key) =>
      editor.selected &&
      editor.reshape(stage.reshaped(editor.selected.box, grip, ARROWS[key.split("+")[1]])),
  });
  const badge = card.ticket.kind === "ruling" ? "Disputed" : card.blind && "Blind";
  const panel = html(
    "div",
    { class: "panel" },
    html("h1", { title: card.title }, badge && html("mark", {}, badge), card.title),
    card.hinted.map((one) => html("p", {}, `This page may have a ${one} that was not found.`)),
    caption,
    palette,
    tools,
    list,
    html(
      "div",
      { class: "finish" },
      button("Nothing else here", "Enter", () => editor.save(true), "primary"),
      button("Save as partial", "P", () => editor.save(false)),
      button("Skip", "K", skip),
    ),
  );
  redraw();
  return {
    element: html("section", { class: "picture" }, stage.element, panel),
    undo: () => editor.undo(),
    keys: [
      { keys: ["y"], hint: "confirm", run: () => editor.decide(true) },
      { keys: ["n", "Delete", "Backspace"], hint: "reject", run: () => editor.decide(false) },
      { keys: ["a"], hint: "confirm the rest", run: () => editor.decideRest(true) },
      { keys: ["r"], hint: "reject the rest", run: () => editor.decideRest(false) },
      {
        keys: Object.keys(ARROWS),
        shown: "← →",
        hint: "select",
        repeats: true,
        run: (key) => editor.step(ARROWS[key][0] + ARROWS[key][1]),
      },
      ...classKeys(card.classes, name, "name"),
      { keys: [], shown: "Drag", hint: "draw" },
      nudge("Shift", "move", "move"),
      nudge("Alt", "se", "resize"),
      ...(card.has_text ? [{ keys: ["t"], hint: "fix the text", run: editText }] : []),
      { keys: ["c"], hint: "crowd", run: () => editor.toggleCrowd() },
      ...stage.keys(() => editor.selected?.box),
      { keys: [], shown: "Space drag", hint: "pan" },
      { keys: ["Escape"], shown: "Esc", hint: "deselect", run: () => editor.select(null) },
      { keys: ["s"], run: () => editor.toggle("segmenting") },
      { keys: ["m"], run: () => editor.toggle("showsFaint") },
      { keys: ["Enter"], run: () => editor.save(true) },
      { keys: ["p"], run: () => editor.save(false) },
      { keys: ["k"], run: skip },
    ],
  };
}
