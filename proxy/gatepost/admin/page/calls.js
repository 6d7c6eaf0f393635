// The live list of calls, and its filters.

import { get } from "./api.js";
import { openCall, outcome } from "./call.js";
import { fill, h } from "./dom.js";
import { CAUSES, milliseconds, moment } from "./format.js";
import { empty, heading, item, link, table } from "./parts.js";

const OUTCOMES = { ok: "Passed", rejected: "Refused", error: "Failed", cancelled: "Cancelled", input_required: "Asked for input", unfinished: "No answer yet" };

export function calls(main, { call: opened, ...query }) {
  const [list, pager] = [h("div.card"), h("div.pager")];
  const field = (name, label) => h("input", { name, id: name, placeholder: label, "aria-label": label, value: query[name], autocomplete: "off" });
  const choice = (name, label, options) => h("select", { name, "aria-label": label },
    Object.entries({ "": `Any ${label.toLowerCase()}`, ...options }).map(([value, text]) =>
      h("option", { value, selected: value === query[name] }, text)));
  const form = h("form.filters", { role: "search", input: filter },
    field("search", "Search tools, arguments, call and trace ids"),
    field("upstream", "Upstream"), field("tool", "Tool"), field("caller", "Caller"),
    choice("outcome", "Outcome", OUTCOMES), choice("code", "Cause", CAUSES));
  const live = h("input", { type: "checkbox", checked: true });
  main.append(heading("Calls", h("label.live", {}, live, "Live")), form, list, pager);
  let shown = null;

  function filter() {
    query = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value));
    history.replaceState(null, "", link("calls", query));
    setTimeout((typed) => typed === query && dispatchEvent(new Event("refresh")), 150, query);
  }

  return async () => {
    if (!live.checked && shown === query) return;
    const asked = query;
    const page = await get("calls", asked);
    if (asked !== query) return;
    shown = asked;
    const { before, ...filters } = asked;
    fill(list, callTable(page.calls, { filtered: Object.keys(asked).length > 0 }));
    fill(pager, before && h("a", { href: link("calls", filters) }, "Newest"),
      page.next && h("a", { href: link("calls", { ...filters, before: page.next }) }, "Older"));
    if (opened) openCall(opened);
    opened = null;
  };
}

export function callTable(rows, { brief, filtered }) {
  if (!rows.length) {
    return filtered ? empty("No call matches") : empty("No calls yet", "They appear here as agents make them.");
  }
  const columns = { Time: "time", Tool: brief ? "" : "wide", Caller: "caller", ...(!brief && { Arguments: "" }), Outcome: "outcome", Took: "number" };
  return table(columns, rows.map((call) => h("tr.opens", { click: open, "data-call": call.call_id },
    h("td.dim", {}, h("a", {
      href: link("calls", { call: call.call_id }), "data-key": call.call_id, "data-step": "",
    }, moment(call.timestamp))),
    h("td", {}, item(call.upstream, call.tool ?? call.method)),
    h("td", {}, call.caller),
    !brief && h("td.dim", {}, h("code", {}, call.preview)),
    h("td", {}, outcome(call)),
    h("td.number.dim", {}, milliseconds(call.duration_ms)))));
}

function open(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openCall(event.currentTarget.dataset.call);
}
