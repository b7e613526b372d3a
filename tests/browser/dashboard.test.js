// The dashboard, in Chromium: on the demo, and on a node with 10,000 agents.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { FREE_PORTS, launch, open, sees, serve, Site } from "./support.js";

/** @type {import("playwright-core").Browser} */
let browser;
/** @type {import("./support.js").Service} */
let demo;

before(async () => {
  demo = await serve(["demo"], FREE_PORTS, 2);
  browser = await launch();
});
after(() => Promise.all([browser.close(), demo.stop()]));

/** @param {string} path */
const actor = async (path) => (await fetch(`${demo.url}debug/actors/${path}`)).json();
/** @param {string} path */
const row = (path) => `#tree tr[data-key="${path}"]`;

test("the tree and the plots are live, and the button restarts an actor", async (t) => {
  const page = await open(t, browser, demo.url);
  await sees(page, "#status", /^ready$/);
  await sees(page, row("partition/1"), "held by");
  const line = await page.locator("#rate-plot .line").getAttribute("points");
  await page.locator(`#rate-plot .line:not([points="${line}"])`).waitFor({ state: "attached" });

  await page.getByRole("button", { name: "Restart partition/1", exact: true }).click();
  await sees(page, "#outcome", "Restarted partition/1 in");
  await sees(page, "#restarts", /partition\/1\s*operator/);
  await page.locator("#rate-plot .mark").waitFor({ state: "attached" });
  assert.equal((await actor("partition/1")).restarts, 1);
  assert.equal((await actor("partition/2")).restarts, 0);
});

test("an agent is found and restarted by keyboard, and focus outlives updates", async (t) => {
  const { path } = (await actor("partition/3")).children[2];
  const page = await open(t, browser, demo.url);
  await sees(page, "#tree", "consumer");
  await page.keyboard.press("/");
  await page.keyboard.type(path.slice(-12).toUpperCase());
  await page.locator(row("consumer")).waitFor({ state: "detached" });
  await page.locator("#tree tbody tr:only-child", { hasText: "partition/3/agent" }).waitFor();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees(page, "#chosen", path);
  await page.keyboard.press("Tab");
  for (let updates = 0; updates < 2; updates++) await page.waitForResponse("**/debug/history");
  await page.keyboard.press("Enter");
  await sees(page, "#outcome", `Restarted ${path}`);
  assert.equal((await actor(path)).restarts, 1);
});

test("trouble is shown, as text, and so is a node that has gone", async (t) => {
  // Faults cannot be injected into the binary, so they are added to its real answer.
  const page = await open(t, browser, demo.url);
  await page.route("**/debug/actors", async (route) => {
    const json = await (await route.fetch()).json();
    const failure = { reason: "<img src=x>", at: json.now };
    Object.assign(json.actors[0], { state: "failed", last_failure: failure });
    Object.assign(json.actors[1], {
      state: "restoring",
      restore: { start: 0, position: 1, end: 4 },
    });
    Object.assign(json.actors[5], { stuck_seconds: 7 });
    await route.fulfill({ json });
  });
  await sees(page, row("consumer"), /failed.*<img src=x>/);
  await sees(page, row("partition/0"), "25% restored");
  await sees(page, row("partition/1/changelog"), "stuck 7s");
  await sees(page, "#trouble", "Stuck: partition/1/changelog");
  assert.equal(await page.locator("main img").count(), 0);
  await page.unrouteAll({ behavior: "wait" });
  await page.context().setOffline(true);
  await sees(page, "#trouble", "These figures are old");
  await page.context().setOffline(false);
  await sees(page, "#status", /^ready$/);
});

test("both colour schemes are followed", async (t) => {
  const page = await open(t, browser, demo.url);
  const isDark = () => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)) < 128;
  assert.equal(await page.evaluate(isDark), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await page.evaluate(isDark), true);
});

test("a page of another origin can neither read nor restart", async () => {
  // The monitor's port is another origin. Its own policy is lifted, as a hostile page has none.
  const page = await browser.newPage({ bypassCSP: true });
  await page.goto(demo.urls[1]);
  const refused = page.waitForEvent("requestfailed", (request) => request.method() === "POST");
  const read = await page.evaluate(async (url) => {
    const restart = `${url}debug/actors/consumer/restart`;
    await fetch(restart, { method: "POST", mode: "no-cors" }).catch(String);
    return fetch(`${url}debug/actors`).then((answer) => answer.text(), String);
  }, demo.url);
  await refused;
  await page.close();
  assert.match(read, /Failed to fetch/);
  assert.equal((await actor("consumer")).restarts, 0);
});

test("the demo serves the monitor too", async (t) => {
  const page = await open(t, browser, demo.urls[1]);
  await sees(page, "#types", "FileRead");
  await page.getByRole("link", { name: "Groups" }).click();
  await sees(page, "#group-list", "eventprocessor");
  await page.goto(`${demo.urls[1]}#messages?topic=IdentityChangelog&from=1h&limit=200`);
  await sees(page, "#message-list td", /^id$/);
});

test("10,000 agents are shown a page at a time", async (t) => {
  const site = new Site();
  site.run("admin", ["init", "--partitions", "1"]);
  site.run("agent", ["simulate", "--agents", "10000", "--events", "1"]);
  const node = await site.serve("eventprocessor", ["run"]);
  t.after(node.stop);
  const page = await open(t, browser, node.url);
  await page.getByRole("button", { name: "Children of partition/0" }).click();
  await sees(page, "#tree", "1 to 20 of 10,000 agents");
  const agents = page.locator('#tree tr[data-key*="/agent/"]');
  const last = (await agents.last().getAttribute("data-key")) ?? "";
  await page.getByRole("button", { name: "Next" }).click();
  await sees(page, "#tree", "21 to 40 of 10,000 agents");
  assert.equal(await agents.count(), 20);
  assert(((await agents.first().getAttribute("data-key")) ?? "") > last);
  await page.getByLabel("Find an agent").fill("a");
  await sees(page, "#tree", "The first 50");
  assert.equal(await agents.count(), 50);
});
