// The page of a running cluster.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { it } from "node:test";

const { MOOTLOG = "" } = process.env;
const FAILED_REQUEST = /Failed to load resource/;

/** Starts a cluster on loopback until the test ends. */
async function serve(t, flags = [], token = "") {
  const env = { ...process.env, MOOTLOG_TOKEN: token };
  const server = spawn(MOOTLOG, ["serve", "--port", "0", ...flags], { env, stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill("SIGKILL"));
  const [, url] = /control=(\S+)/.exec(String(await once(server.stdout, "data")));
  const ctl = (...commands) =>
    commands.forEach((it) => execFileSync(MOOTLOG, ["ctl", "--control", url, ...it.split(" ")], { env }));
  return { server, url, ctl };
}

/** Has broker 1 drop two records of this partition. */
function truncation(partition) {
  return ["hold-replication 2", `seed ${partition} acks=1 a b`, "kill 1", "release 2", "settle", "start 1", "settle"];
}

export function testLive(browser) {
  const open = (t, url) => browser.open(t, url, { expected: FAILED_REQUEST });

  it("a bare cluster shows its brokers and a kill", async (t) => {
    const { url, ctl } = await serve(t);
    const tab = await open(t, url);
    assert.match(await tab.text("h1"), /^No findings/);
    assert.match(await tab.text("#overview .name"), /Broker 1\nBroker 2\nBroker 3\nController 100/);
    ctl("kill 2");
    await tab.shows("#events", "Broker 2 is killed.");
    assert.deepEqual(await tab.texts("#overview [data-key='node 2'] .down title, #chart .down title"), [
      "down",
      "down",
    ]);
    await tab.shoot("bare");
  });

  it("a live page stays on its partition, follows past a truncation, and keeps the focus and the selection", async (t) => {
    const { url, ctl } = await serve(t);
    ctl("create-topic first replicas=1,2", "create-topic second replicas=1,2", "seed first-0 a");
    const tab = await open(t, url);
    const subject = () => tab.texts("#subject, #picker option:checked");
    await tab.page.click("#picker");
    await tab.page.keyboard.press("Escape");
    ctl(...truncation("second-0"));
    await tab.shows("#picker", "second-0 (records dropped)");
    assert.deepEqual(await subject(), ["What happened to first-0", "first-0"]);
    assert.equal(await tab.focused(), "picker");
    assert.deepEqual(await tab.texts(".mark.loss"), []);

    await tab.pick("second-0");
    await tab.page.focus("#events .loss a");
    await tab.page.evaluate(() => getSelection().selectAllChildren(document.querySelector("#events .loss p")));
    const focused = await tab.focused();
    ctl(...Array(8).fill(["pause 2", "resume 2"]).flat(), "cut 1 2");
    await tab.shows(".mark .label", "cut 1 2");
    assert.equal(await tab.focused(), focused);
    assert.match(await tab.page.evaluate(() => String(getSelection())), /^Broker 1 drops offsets 0–1/);

    await tab.page.click("#events .loss a");
    ctl("heal");
    await tab.shows("#events", "Every link is healed.");
    assert.deepEqual(await tab.texts("#following, .mark.loss .label"), [
      "2 records dropped",
      "The chart stays at this event.",
    ]);
    await tab.page.click("#follow");
    assert.match(await tab.text(".mark .label"), /^heal$/m);
  });

  it("a live page says plainly when the cluster is frozen or gone, and gets over a failed request", async (t) => {
    const { server, url, ctl } = await serve(t);
    const tab = await open(t, url);
    await tab.page.evaluate(() => {
      const { fetch } = globalThis;
      globalThis.fetch = () =>
        Object.assign(globalThis, { fetch, hasFailed: true }) && Promise.reject(new TypeError("no route"));
    });
    await tab.page.waitForFunction("globalThis.hasFailed", { polling: 100 });
    ctl("kill 3");
    await tab.shows("#events", "Broker 3 is killed.");
    await tab.shows("#status.good", "Live");

    await tab.page.evaluate(() => {
      globalThis.realFetch = fetch;
      globalThis.fetch = async () => Response.json({});
    });
    await tab.shows("#status.bad", "cannot be drawn");
    await tab.page.evaluate(() => void (globalThis.fetch = globalThis.realFetch));
    await tab.shows("#status.good", "Live");

    server.kill("SIGSTOP");
    await tab.shows("#status.bad", "Not live: the cluster does not answer");
    await tab.shoot("frozen");
    assert(
      await tab.page.$eval(
        "#status",
        (it) => it.offsetWidth > innerWidth / 2 && Number.parseFloat(getComputedStyle(it).fontSize) >= 16,
      ),
    );
    await tab.assertAccessible();
    server.kill("SIGCONT");
    await tab.shows("#status.good", "Live");
    server.kill();
    await tab.shows("#status.bad", "Not live");
  });

  it("a page that needs a token asks for it, and keeps up once it has it", async (t) => {
    const token = "s3cret+&%#?";
    const { url, ctl } = await serve(t, [], token);
    const tab = await open(t, `${url}/?token=wrong`);
    assert.match(await tab.text("main"), /MOOTLOG_TOKEN[^]*Add \?token=/);
    await tab.shoot("token");
    await tab.assertAccessible();
    await tab.page.type("input", token);
    await Promise.all([tab.page.waitForNavigation(), tab.page.keyboard.press("Enter")]);
    ctl("kill 1");
    await tab.shows("#events", "Broker 1 is killed.");
  });
}
