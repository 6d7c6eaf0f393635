// The pieces that several pages share.

import { fill, h } from "./dom.js";

export const link = (page, query = {}) => `#${page}?${new URLSearchParams(query)}`.replace(/\?$/, "");
export const pill = (tone, ...text) => h(`span.pill.${tone}`, {}, text);
export const empty = (title, hint) => h("div.empty", {}, h("strong", {}, title), hint && h("p", {}, hint));
export const heading = (title, ...controls) => h("header", {}, h("h1", {}, title), controls);
export const item = (upstream, name) => [upstream && h("bdi.dim", {}, `${upstream} / `), h("bdi.name", {}, name)];

export function card(title, aside, ...content) {
  return h("section.card", {}, h("header", {}, h("h2", {}, title), aside), content);
}

// `columns` maps each title to its class.
export function table(columns, rows) {
  const titles = Object.entries(columns).map(([title, kind]) => h(`th.${kind}`, { scope: "col" }, title));
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows)));
}

export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value);
  return h("dl", {}, known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

// Things that wait for a decision. A card never moves or changes once it is shown, and new ones go
// last, so that neither a server nor an agent can slide something else under a click.
export class Queue {
  element = h("div.queue");
  #waiting = new Map();

  constructor(nothing, draw) {
    this.nothing = h("div.card", {}, nothing);
    this.draw = draw;
  }

  show(entries) {
    const now = new Map(entries);
    for (const [key, shown] of this.#waiting) {
      if (now.has(key)) continue;
      this.#waiting.delete(key);
      if (!shown.dataset.decided) settle(shown, "dim", "No longer waiting");
    }
    for (const [key, entry] of now) {
      if (this.#waiting.has(key)) continue;
      this.nothing.remove();
      this.#waiting.set(key, this.element.appendChild(this.draw(entry)));
    }
    if (!this.element.firstChild) this.element.append(this.nothing);
  }
}

export function queued(title, content, ...buttons) {
  const footer = h("footer", {}, buttons, h("span", { role: "status" }));
  return h("article.card", { tabindex: -1, "data-step": "" }, h("header", {}, title), content, footer);
}

export function decision(selector, label, done, act) {
  async function click({ currentTarget }) {
    const shown = currentTarget.closest("article");
    if (shown.dataset.decided) return;
    shown.dataset.decided = "yes";
    try {
      await act();
      settle(shown, "good", done);
    } catch (error) {
      delete shown.dataset.decided;
      fill(shown.querySelector("[role=status]"), h("span.bad", {}, error.message));
    }
    dispatchEvent(new Event("refresh"));
  }
  return h(selector, { click }, label);
}

function settle(shown, tone, text) {
  if (shown.contains(document.activeElement)) shown.focus({ preventScroll: true });
  shown.classList.add("settled");
  for (const control of shown.querySelectorAll("button, input")) control.disabled = true;
  fill(shown.querySelector("[role=status]"), pill(tone, text));
}
