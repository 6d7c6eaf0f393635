// Signs in, shows the page that the address names, and keeps it fresh.

import { get, hasSignedIn, SignedOut, signIn, signOut } from "./api.js";
import { approvals } from "./approvals.js";
import { audit } from "./audit.js";
import { calls } from "./calls.js";
import { $, fill } from "./dom.js";
import "./keys.js";
import { overview } from "./overview.js";
import { pins } from "./pins.js";
import { upstreams } from "./upstreams.js";

// A page puts its frame into `main`, and returns the function that refreshes it.
const PAGES = new Map(Object.entries({ overview, calls, pins, approvals, upstreams, audit }));
const REFRESH_MS = 2000;
const REST = 4; // times as long as a refresh took, so that a long log does not keep the gateway busy
const LONGEST_REST_MS = 30_000;
const THEMES = ["auto", "light", "dark"];

let refreshPage = null;
let timer;

async function route() {
  if (location.hash.startsWith("#token=")) {
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    history.replaceState(null, "", location.pathname);
    return enter(token);
  }
  if (!hasSignedIn()) return askForToken();
  const [, named, query] = location.hash.match(/^#?([^?]*)(.*)/);
  const name = PAGES.has(named) ? named : "overview";
  $("#sign-in").hidden = true;
  $("#console").hidden = false;
  $("#call").close();
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  $("main").replaceChildren();
  $("main").focus();
  refreshPage = PAGES.get(name)($("main"), Object.fromEntries(new URLSearchParams(query)));
  document.title = `${$("main h1").textContent} · Gatepost`;
  await refresh();
}

async function refresh() {
  clearTimeout(timer);
  if (!refreshPage || document.hidden) return;
  const started = performance.now();
  const results = await Promise.allSettled([get("status").then(showStatus), refreshPage()]);
  const errors = results.map((result) => result.reason).filter(Boolean);
  if (errors.some((error) => error instanceof SignedOut)) return askForToken();
  fill($("#trouble"), errors[0]?.message ?? results[0].value);
  clearTimeout(timer);
  const rest = Math.min(REST * (performance.now() - started), LONGEST_REST_MS);
  timer = setTimeout(refresh, Math.max(REFRESH_MS, rest));
}

function showStatus(status) {
  for (const badge of document.querySelectorAll("[data-count]")) fill(badge, status[badge.dataset.count] || null);
  fill($("#about"), `${status.version} · ${status.mode === "observe" ? "only observing" : "enforcing"}`);
  $("#about").className = status.mode === "observe" ? "warn" : "";
  return status.problems.length ? `Not ready: ${status.problems.join("; ")}.` : null;
}

function askForToken(problem) {
  refreshPage = null;
  $("#call").close();
  $("#call").replaceChildren();
  $("main").replaceChildren();
  $("#console").hidden = true;
  $("#sign-in").hidden = false;
  fill($("#sign-in-error"), problem);
  $("#token").focus();
}

async function enter(token) {
  $("#token").value = "";
  await signIn(token.trim()).then(route, (error) => askForToken(error.message));
}

function useTheme(theme) {
  localStorage.setItem("gatepost-theme", theme);
  document.documentElement.dataset.theme = theme;
  fill($("#theme"), `Theme: ${theme}`);
}

$("#sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  enter($("#token").value);
});
$("#sign-out").addEventListener("click", () => signOut().then(route, refresh));
$("#theme").addEventListener("click", () => {
  useTheme(THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length]);
});
addEventListener("hashchange", route);
addEventListener("refresh", refresh);
document.addEventListener("visibilitychange", refresh);

useTheme(localStorage.getItem("gatepost-theme") ?? "auto");
route();
