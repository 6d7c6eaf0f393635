// How each server fared when a gateway last tried to reach it.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { count, moment } from "./format.js";
import { empty, heading, link, pill, table } from "./parts.js";

const COLUMNS = { Upstream: "caller", Health: "state", Since: "time", Protocol: "state", "Last error": "", "Held pins": "number" };

export function health({ up }) {
  if (up === null) return pill("dim", "Not started");
  return up ? pill("good", "Up") : pill("bad", "Down");
}

export function upstreams(main) {
  const list = h("div.card");
  main.append(heading("Upstreams"), h("p.lede", {}, "How each server fared when a gateway last tried to reach it."), list);
  return async () => {
    const rows = (await get("upstreams")).upstreams.map(row);
    fill(list, rows.length ? table(COLUMNS, rows) : empty("No upstream has started yet", "Guard your clients' servers with gatepost wrap."));
  };
}

function row(upstream) {
  const calls = { href: link("calls", { upstream: upstream.name }), "data-step": "", "data-key": upstream.name };
  return h("tr", {},
    h("td", {}, h("a.name", calls, upstream.name)),
    h("td", {}, health(upstream)),
    h("td.dim", {}, upstream.since && moment(upstream.since)),
    h("td.dim", {}, upstream.version),
    h("td.wrap", {}, upstream.error),
    h("td.number", {}, upstream.pins_held ? h("a", { href: "#pins" }, count(upstream.pins_held)) : 0));
}
