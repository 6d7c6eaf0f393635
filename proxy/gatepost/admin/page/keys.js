// Shortcuts. They only move about: no single key approves anything.

import { $ } from "./dom.js";

function step(by) {
  const steps = [...document.querySelectorAll("main [data-step]")];
  const at = steps.indexOf(document.activeElement.closest("[data-step]"));
  steps[at < 0 ? 0 : at + by]?.focus();
}

function search() {
  if ($("#search")) return $("#search").focus();
  addEventListener("hashchange", () => $("#search").focus(), { once: true });
  location.hash = "calls";
}

const showKeys = () => $("#keys").showModal();
const SHORTCUTS = new Map([["j", () => step(1)], ["k", () => step(-1)], ["/", search], ["?", showKeys]]);
for (const tab of document.querySelectorAll("nav a")) SHORTCUTS.set(tab.ariaKeyShortcuts, () => tab.click());

$("#show-keys").addEventListener("click", showKeys);
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || $("#console").hidden || $("dialog[open]")) return;
  const typing = event.target.matches("input, select");
  const action = typing ? event.key === "Escape" && (() => $("main").focus()) : SHORTCUTS.get(event.key);
  if (!action) return;
  event.preventDefault();
  action();
});
