// Talks to the endpoint that served the page, and asks for its token if it wants one.

import { el } from "./dom.js";

/** The endpoint answered, and said no. */
export class Refusal extends Error {}

/** @type {Promise<void> | null} */
let asking = null;

/**
 * @param {string} path
 * @param {RequestInit} [options]
 * @param {number} [patience] milliseconds until an answer must have begun
 */
export async function request(path, options = {}, patience = 120_000) {
  for (;;) {
    const token = sessionStorage.getItem("token");
    const headers = new Headers(token ? { authorization: `Bearer ${token}` } : {});
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), patience);
    const signal = AbortSignal.any([late.signal, options.signal ?? late.signal]);
    const response = await fetch(path, { ...options, headers, signal })
      .catch(() => Promise.reject(new Error("no answer; check that the process still runs")))
      .finally(() => clearTimeout(timer));
    if (response.ok) return response;
    if (response.status !== 401) {
      const body = await response.json().catch(() => ({}));
      throw new Refusal(body.error ?? `HTTP status ${response.status}`);
    }
    if (token === sessionStorage.getItem("token")) await (asking ??= askForToken(token !== null));
  }
}

/** @param {Parameters<typeof request>} asked */
export async function json(...asked) {
  return (await request(...asked)).json();
}

/** @param {boolean} again */
async function askForToken(again) {
  const input = document.createElement("input");
  el(input, { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const form = el(
    "form",
    { class: "row" },
    el("label", {}, "Token", input),
    el("button", { class: "primary" }, "Sign in"),
  );
  const dialog = document.createElement("dialog");
  const hint = again ? "That token was refused." : "It is the token in this endpoint's config.";
  el(
    dialog,
    { class: "card", "aria-label": "Sign in" },
    el("h2", {}, "This page needs a token"),
    el("p", { class: again ? "bad" : "faint" }, hint),
    form,
  );
  document.body.append(dialog);
  dialog.showModal();
  dialog.onclose = () => dialog.showModal();
  await new Promise((resolve) => {
    form.addEventListener("submit", (event) => resolve(event.preventDefault()));
  });
  sessionStorage.setItem("token", input.value.trim());
  dialog.remove();
  asking = null;
}

/**
 * Runs `work` again and again, with a pause between, while the page can be seen.
 * @param {number} pause milliseconds
 * @param {() => Promise<void>} work
 */
export async function repeat(pause, work) {
  for (;;) {
    if (!document.hidden) await work();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
