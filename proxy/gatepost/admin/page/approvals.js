// Calls that wait for a person's consent.

import { get, post } from "./api.js";
import { h } from "./dom.js";
import { moment } from "./format.js";
import { decision, empty, facts, heading, item, Queue, queued } from "./parts.js";

export function approvals(main) {
  const queue = new Queue(empty("Nothing waits for approval", "A call that the policy asks about appears here."), draw);
  main.append(heading("Approvals"), h("p.lede", {}, "A grant lets the same caller make the same call, with the same arguments, once."), queue.element);
  return async () => queue.show((await get("approvals")).approvals.map((request) => [request.id, request]));
}

function draw(request) {
  const path = `approvals/${encodeURIComponent(request.id)}`;
  return queued(
    [h("h2", {}, item(request.upstream, request.tool || request.method)), h("code.dim", {}, request.id)],
    [
      facts({
        Caller: request.caller,
        "Why it asks": request.reasons.join("; "),
        Asked: `${moment(request.created)}, and expires ${moment(request.expires)}`,
      }),
      h("pre", {}, request.arguments || "No arguments"),
    ],
    decision("button.primary", "Grant", "Granted", () => post(`${path}/grant`)),
    decision("button", "Deny", "Denied", () => post(`${path}/deny`)),
  );
}
