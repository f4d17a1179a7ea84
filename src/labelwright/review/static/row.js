// One row of a table, or one image to classify as a whole.

import { imageUrl } from "./api.js";
import { classButton, classKeys } from "./classes.js";
import { button, html, percent } from "./dom.js";

const LONG_TEXT = 40;

export const imagesOf = (card) => (card.has_picture ? [imageUrl(card.ticket.item)] : []);

const pairs = (entries, look) =>
  html(
    "dl",
    { class: look },
    entries.map(([name, value]) =>
      html("div", {}, html("dt", {}, name), html("dd", { dir: "auto" }, value)),
    ),
  );

export function mount(card, session) {
  const { ticket, classes } = card;
  const choose = (label) => session.submit([{ ticket, label }]);
  const skip = () => session.submit(ticket.kind === "ruling" ? [] : [{ ticket, skip: true }]);
  const shares = new Map(card.probabilities);
  const isProse = ([name, value]) => name === "text" || value.length > LONG_TEXT;
  const badge = ticket.kind === "ruling" ? "Disputed" : card.blind && "Blind";

  const content = html(
    "article",
    {},
    imagesOf(card).map((src) => html("img", { src, alt: "" })),
    pairs(card.fields.filter(isProse), "prose"),
    pairs(
      card.fields.filter((field) => !isProse(field)),
      "cells",
    ),
  );
  const choices = classes.map((name) =>
    classButton(
      classes,
      name,
      choose,
      false,
      name === ticket.name && html("em", {}, "suggested"),
      shares.has(name) && [
        html("meter", { value: shares.get(name) }),
        html("small", {}, percent(shares.get(name))),
      ],
    ),
  );
  const panel = html(
    "div",
    { class: "panel" },
    html("h1", { title: card.title }, badge && html("mark", {}, badge), card.title),
    html("div", { class: "classes stacked" }, choices),
    html(
      "div",
      { class: "votes" },
      card.votes.length > 0 && [
        html("h2", {}, ticket.kind === "ruling" ? "Answers" : "Votes"),
        pairs(card.votes),
      ],
    ),
    html("div", { class: "finish" }, button("Skip", "K", skip)),
  );
  return {
    element: html("section", { class: "row" }, content, panel),
    keys: [
      ...classKeys(classes, choose, "choose the class"),
      ...(ticket.name
        ? [{ keys: ["y"], hint: "agree with the suggestion", run: () => choose(ticket.name) }]
        : []),
      { keys: ["k"], hint: "skip", run: skip },
    ],
  };
}
