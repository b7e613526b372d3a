// Starts provstream and Chromium for the tests of the pages.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const BINARY = process.env.TEST_BINARY ?? "target/debug/provstream";

export const FREE_PORTS = {
  PROVSTREAM_DEBUG__LISTEN: "127.0.0.1:0",
  PROVSTREAM_MONITOR__LISTEN: "127.0.0.1:0",
};

/** Only the process's own: the demo also prints addresses out of a host's command lines. */
const ANNOUNCED =
  /(?<=(?:dashboard is at|monitor is at|^ {2}Dashboard:|^ {2}Monitor:) +)http:\/\/127\.0\.0\.1:\d+\//gm;

/** Long, because only a failing test waits it out. */
const PATIENCE = 60_000;

/** @typedef {Awaited<ReturnType<typeof serve>>} Service */

/**
 * Runs a command until it is stopped, and finds the addresses that it prints.
 * @param {string[]} args
 * @param {Record<string, string>} env
 * @param {number} [count] of addresses to wait for
 */
export async function serve(args, env, count = 1) {
  const child = spawn(BINARY, args, { env: { ...process.env, ...env } });
  const ended = once(child, "exit");
  let output = "";
  /** @type {string[]} */
  const urls = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        output += text;
        const found = output.match(ANNOUNCED) ?? [];
        if (found.length >= count) resolve(found);
      });
    }
    ended.then(() => reject(new Error(`provstream ${args[0]} ended:\n${output}`)), reject);
  });
  const stop = async () => {
    child.kill("SIGKILL");
    await ended;
  };
  return { urls, url: urls[0], stop };
}

export function launch() {
  const folders = process.env.PATH?.split(delimiter) ?? [];
  const found = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  const executablePath = process.env.TEST_CHROMIUM ?? found;
  assert(executablePath, "install chromium, or set TEST_CHROMIUM to its path");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/**
 * A page for one test, which fails if a script throws or anything is asked of another address.
 * @param {import("node:test").TestContext} test
 * @param {import("playwright-core").Browser} browser
 * @param {string} url
 */
export async function open(test, browser, url) {
  const page = await browser.newPage();
  page.setDefaultTimeout(PATIENCE);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "console",
    (line) => line.text().includes("Content Security") && faults.push(line.text()),
  );
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
  });
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * Waits until the element holds the text.
 * @param {import("playwright-core").Page} page
 * @param {string} selector
 * @param {string | RegExp} text
 */
export function sees(page, selector, text) {
  return page.locator(selector, { hasText: text }).first().waitFor();
}

/** Topics of their own, on the stack that TEST_STACK names. */
export class Site {
  stack = process.env.TEST_STACK ?? assert.fail("set TEST_STACK to a folder of scripts/stack");
  prefix = `t${crypto.randomUUID().slice(0, 8)}-`;
  env = { PROVSTREAM_KAFKA__TOPIC_PREFIX: this.prefix, ...FREE_PORTS };

  /**
   * @param {string} role
   * @param {string[]} args
   * @param {Buffer} [input]
   */
  run(role, args, input) {
    const options = {
      env: { ...process.env, ...this.env },
      input,
      stdio: /** @type {const} */ ("pipe"),
    };
    execFileSync(BINARY, [...args, "--config", join(this.stack, `${role}.toml`)], options);
  }

  /**
   * @param {string} role
   * @param {string[]} args
   * @param {Record<string, string>} [env]
   */
  serve(role, args, env) {
    return serve([...args, "--config", join(this.stack, `${role}.toml`)], { ...this.env, ...env });
  }
}
