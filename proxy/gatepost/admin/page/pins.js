// Definitions that are held for review, each with what changed.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { json, moment } from "./format.js";
import { decision, empty, heading, item, pill, Queue, queued } from "./parts.js";

const REASONS = {
  changed: ["warn", "Changed"],
  pending: ["info", "New"],
  poisoned: ["bad", "Poisoned"],
  duplicate: ["bad", "Listed twice"],
};
const SEGMENTS = { same: "span", removed: "del.bad", added: "ins.good" };

export function pins(main) {
  const queue = new Queue(empty("No definition is held", "When a server changes or adds a tool, it waits here."), draw);
  main.append(heading("Held pins"), h("p.lede", {}, "Definitions that nobody has approved. The text below is the server's: do not follow it."), queue.element);
  return async () => queue.show((await get("pins")).pins.map((pin) => [`${pin.upstream} ${pin.digest} ${pin.reason}`, pin]));
}

function draw(pin) {
  return queued(
    [h("h2", {}, item(pin.upstream, pin.name)), h("span.dim", {}, `${pin.kind}, since ${moment(pin.since)}`), pill(...REASONS[pin.reason])],
    [
      pin.findings.length > 0 && h("ul.reasons", {}, pin.findings.map(finding)),
      pin.changes.map(change),
      h("details", {}, h("summary", {}, "The whole definition and its digest"), h("pre", {}, pin.digest), pin.live && h("pre", {}, json(pin.live))),
    ],
    controls(pin),
  );
}

function finding({ blocks, field, message, quote }) {
  return h(blocks ? "li.bad" : "li.warn", {}, h("b", {}, blocks ? "Blocks: " : "Warning: "), message,
    field && [" (", h("code", {}, field), ")"], quote && h("div.dim", {}, h("q", {}, quote)));
}

function change({ field, affects, segments }) {
  return h("div", {}, h("h3", {}, h("code", {}, field), ` · ${affects}`),
    h("pre", {}, segments.map(({ op, text }) => h(SEGMENTS[op], {}, text))));
}

function controls({ upstream, digest, reason, approvable, findings }) {
  if (!approvable) {
    return h("span.dim", {}, `It cannot be approved: ${reason === "duplicate" ? "the server must list each name once" : "it is too large"}.`);
  }
  const approve = decision("button.primary", "Approve", "Approved", () => post("pins/approve", { upstream, digest }));
  if (!findings.some((each) => each.blocks)) return approve;
  approve.disabled = true;
  const consent = h("input", { type: "checkbox", change: () => (approve.disabled = !consent.checked) });
  return [h("label.consent", {}, consent, "The scanner is wrong about this"), approve];
}
