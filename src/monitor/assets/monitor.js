// The monitor's page. The address after `#` names the view and its search, so both can be shared.

import { repeat } from "../../web/assets/api.js";
import { byId, reasonOf, show } from "../../web/assets/dom.js";
import { loadGroups, loadTopics } from "./cluster.js";
import { followRates, switchTopic } from "./live.js";
import { findMessages, findMore, searchAddress } from "./messages.js";

/** @type {Record<string, () => Promise<void>>} */
const REFRESHED = { topics: loadTopics, groups: loadGroups };

let view = "";

/** @param {() => Promise<void>} work */
async function attempt(work) {
  const begunIn = view;
  const reason = await work().then(() => "", reasonOf);
  if (view === begunIn) show(byId("refusal"), reason);
}

async function route() {
  const [name, search] = location.hash.slice(1).split("?");
  view = document.getElementById(`${name}-view`) ? name : "live";
  show(byId("refusal"));
  for (const link of document.querySelectorAll("nav a")) {
    const target = link.getAttribute("href")?.slice(1);
    link.ariaCurrent = target === view ? "page" : null;
    byId(`${target}-view`).hidden = target !== view;
  }
  await attempt(async () => {
    await (REFRESHED[view] ?? loadTopics)();
    if (view === "messages") await findMessages(new URLSearchParams(search));
  });
}

addEventListener("hashchange", route);
byId("more").onclick = () => attempt(findMore);
byId("switch").onsubmit = (event) => {
  event.preventDefault();
  attempt(switchTopic);
};
byId("search").onsubmit = (event) => {
  event.preventDefault();
  if (location.hash === searchAddress()) route();
  else location.hash = searchAddress();
};

repeat(1000, followRates);
repeat(3000, async () => {
  if (view in REFRESHED) await attempt(REFRESHED[view]);
});
route();
