// One call in full: its arguments, decision and reasons.

import { get } from "./api.js";
import { $, fill, h } from "./dom.js";
import { cause, count, json, milliseconds } from "./format.js";
import { facts, item, link, pill } from "./parts.js";

const KEPT = {
  masked: "Secrets in them were masked.",
  cut: "They were too long to keep whole.",
  digest: "Only their digest was kept.",
};

export function outcome(call) {
  if (call.outcome === "rejected") return pill("bad", cause(call.code));
  if (call.observed?.length) return pill("warn", `Observed: ${cause(call.observed[0]).toLowerCase()}`);
  if (call.outcome === "error") return pill("warn", call.code ? cause(call.code) : "Failed");
  if (call.outcome === "input_required") return pill("info", "Asked for input");
  if (call.outcome !== "ok") return pill("dim", call.outcome === "cancelled" ? "Cancelled" : "No answer yet");
  return Object.keys(call.redactions ?? {}).length ? pill("info", "Passed, redacted") : pill("good", "Passed");
}

export async function openCall(id) {
  const dialog = $("#call");
  const close = h("form", { method: "dialog" }, h("button", { autofocus: true }, "Close"));
  try {
    const call = await get(`calls/${encodeURIComponent(id)}`);
    const title = h("h2", {}, item(call.upstream, call.tool ?? call.method));
    fill(dialog, h("header", {}, title, close), details(call));
  } catch (error) {
    fill(dialog, h("header", {}, h("h2.bad", {}, error.message), close));
  }
  dialog.showModal();
}

function details(call) {
  const { asks, input } = call.records.findLast((record) => record.event === "request") ?? {};
  const code = (text) => text && h("code", {}, text);
  const list = (title, texts) => texts?.length > 0 && [h("h3", {}, title), h("ul.reasons", {}, texts.map((text) => h("li", {}, text)))];
  const redactions = Object.entries(call.redactions ?? {}).map(([kind, number]) => `${kind} × ${number}`);
  return h("section", {},
    h("p", {}, outcome(call)),
    list("Reasons", call.reasons),
    list("Asks for consent", asks),
    list("Error", call.error && !call.reasons?.length ? [call.error] : []),
    h("h3", {}, "Arguments"),
    h("pre", {}, json(call.arguments)),
    Object.hasOwn(KEPT, call.arguments_kept) && h("p.dim", {}, KEPT[call.arguments_kept]),
    h("h3", {}, "Record"),
    facts({
      Decision: [call.decision, call.code && [" ", code(call.code)], call.enforced === false && " (not enforced)"],
      Time: call.timestamp,
      Caller: call.caller,
      Method: call.method,
      Rounds: call.rounds > 1 && call.rounds,
      Took: call.duration_ms !== null && `${milliseconds(call.duration_ms)}, of which Gatepost ${milliseconds(call.overhead_ms)}`,
      Result: call.result_len && `${count(call.result_len)} bytes`,
      Redacted: redactions.join(", "),
      Trace: call.trace_id && h("a", { href: link("calls", { search: call.trace_id }) }, code(call.trace_id)),
      Call: code(call.call_id),
      Pin: code(call.pin),
      Policy: code(call.policy),
    }),
    input && h("details", {}, h("summary", {}, "What else the policy saw"), h("pre", {}, json(input))));
}

$("#call").addEventListener("click", ({ target, clientX }) => {
  if (target === $("#call") && clientX < target.getBoundingClientRect().left) target.close();
});
