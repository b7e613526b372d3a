// The monitor's page, in Chromium, on real Kafka.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { launch, open, sees, Site } from "./support.js";

const MARKUP = `<img src=x onerror="document.title='run'"><b>`;
const TOTAL = '[data-key="Events"] b';

const site = new Site();
/** @type {import("playwright-core").Browser} */
let browser;

before(async () => {
  site.run("admin", ["init", "--partitions", "2"]);
  browser = await launch();
});
after(() => browser.close());

/**
 * @param {import("node:test").TestContext} t
 * @param {Record<string, string>} [env]
 */
async function monitor(t, env) {
  const service = await site.serve("throughputmon", ["monitor"], env);
  t.after(service.stop);
  return service;
}

/** @type {(value: bigint) => number[]} */
const varint = (value) =>
  value < 128n ? [Number(value)] : [Number(value & 127n) | 128, ...varint(value >> 7n)];
/** @type {(bytes: number[]) => number[]} */
const sized = (bytes) => [...varint(BigInt(bytes.length)), ...bytes];
/** @type {(number: number, value: string | bigint | number[]) => number[]} */
const field = (number, value) =>
  typeof value === "bigint"
    ? [number << 3, ...varint(value)]
    : [(number << 3) | 2, ...sized([...Buffer.from(value)])];

/**
 * Sends an event for each text, which is its type, its object's type and its command line.
 * @param {string[]} texts
 * @returns the agent
 */
function send(texts) {
  const agent = crypto.randomUUID();
  const bytes = (/** @type {string} */ id) => [...Buffer.from(id.replaceAll("-", ""), "hex")];
  const events = texts.flatMap((text) => {
    const property = [...field(1, "command_line"), ...field(2, field(1, text))];
    return sized([
      ...field(1, bytes(crypto.randomUUID())),
      ...field(2, bytes(agent)),
      ...field(4, 2n ** 63n + 1n),
      ...field(6, text),
      ...field(7, [...field(1, text), ...field(2, property)]),
    ]);
  });
  site.run("agent", ["ship", "--format", "proto", "-"], Buffer.from(events));
  return agent;
}

test("the plot and the tables follow the stream", async (t) => {
  const page = await open(t, browser, (await monitor(t)).url);
  await sees(page, "#status", "live");
  const heights = async () => {
    const points = await page.locator("#events-plot .line").getAttribute("points");
    return new Set(points?.split(" ").map((point) => point.split(",")[1]));
  };
  assert.equal((await heights()).size, 1);
  const agent = send(Array(300).fill("FileRead"));
  await sees(page, "#agents", agent);
  await sees(page, "#types", "FileRead");
  await sees(page, TOTAL, /^300$/);
  assert((await heights()).size > 1);
});

test("a switch is seen from two pages, and a refused one says why", async (t) => {
  const { url } = await monitor(t);
  const [first, second] = [await open(t, browser, url), await open(t, browser, url)];
  await sees(first, "#counting", "RawEvents");
  await first.locator("#choice").selectOption(`${site.prefix}ProcessedEvents`);
  await first.getByRole("button", { name: "Switch" }).click();
  for (const page of [first, second]) await sees(page, "#counting", "ProcessedEvents");
  assert.equal(await second.locator("#choice").inputValue(), `${site.prefix}ProcessedEvents`);

  // As if the right to read had been taken away since the list was made.
  await second.locator("#choice option:checked").evaluate((option) => {
    option.textContent = "IdentityChangelog";
  });
  await second.getByRole("button", { name: "Switch" }).click();
  await sees(second, "#refusal", "has no right (ACL) to read topic");
  assert.match(await first.locator("#counting").innerText(), /ProcessedEvents$/);
});

test("the page says that the monitor has gone, and finds it again", async (t) => {
  const old = await monitor(t);
  const page = await open(t, browser, old.url);
  await sees(page, "#status", "live");
  await old.stop();
  await sees(page, "#status", "reconnecting");
  await sees(page, "#trouble", "these figures are old");
  await monitor(t, { PROVSTREAM_MONITOR__LISTEN: new URL(old.url).host });
  send(["FileRead", "FileRead"]);
  await sees(page, TOTAL, /^2$/);
  assert.equal(await page.locator("#trouble").innerText(), "");
});

test("messages are found by agent, paged and unfolded", async (t) => {
  const agent = send(Array.from({ length: 30 }, (_, number) => `step-${number}`));
  send(["another agent's"]);
  const page = await open(t, browser, `${(await monitor(t)).url}#topics`);
  const topic = page.locator(`tr[data-key="${site.prefix}RawEvents"]`);
  await topic.getByRole("button").click();
  await sees(page, "#topic-list", "lacks DescribeConfigs");
  await topic.getByRole("link", { name: "Messages" }).click();
  await sees(page, "#message-list", "another agent's");

  const summaries = () => page.locator("#message-list td.wide").allInnerTexts();
  await page.getByLabel("Agent").fill(` ${agent.toUpperCase()} `);
  await page.keyboard.press("Enter");
  await sees(page, "#message-list td.wide", /^step-5$/);
  assert.deepEqual((await summaries()).slice(0, 2), ["step-29", "step-28"]);
  await page.getByRole("button", { name: "Older" }).click();
  await sees(page, "#message-list", "step-0");
  assert.deepEqual(await summaries(), ["step-4", "step-3", "step-2", "step-1", "step-0"]);
  await page.locator("#message-list button").first().click();
  await sees(page, "#message-list pre", '"agent_monotonic_time": 9223372036854775809');

  await page.getByLabel("From").fill("soon");
  await page.keyboard.press("Enter");
  await sees(page, "#refusal", "write start, end");
});

test("markup in an event stays text", async (t) => {
  const page = await open(t, browser, (await monitor(t)).url);
  const agent = send([`${MARKUP}\u202e\x1b`]);
  await sees(page, "#types", `${MARKUP}\\u202e\\u001b`);
  await page.getByRole("link", { name: agent }).click();
  await sees(page, "#message-list td.wide", `${MARKUP}\\u202e\\u001b`);
  await page.locator("#message-list button").click();
  await sees(page, "#message-list pre", "<img src=x");
  assert.equal(await page.locator("main img, td b").count(), 0);
  assert.equal(await page.title(), "provstream monitor");
});

test("with a token, the page asks for it and shows nothing before", async (t) => {
  const { url } = await monitor(t, { PROVSTREAM_MONITOR__TOKEN: "sesame" });
  const page = await open(t, browser, url);
  await page.getByLabel("Token").fill("barley");
  await page.keyboard.press("Enter");
  await sees(page, "dialog", "That token was refused");
  assert.equal(await page.locator("#counting").innerText(), "");
  await page.getByLabel("Token").fill("sesame");
  await page.keyboard.press("Enter");
  await sees(page, "#counting", "RawEvents");
});
