// What saved pages tell.

import assert from "node:assert/strict";
import { it } from "node:test";

import { MARKUP, pages } from "./pages.js";

export function testStories(browser) {
  it("a lost write is explained from the verdict down to the log, and its recording draws the same", async (t) => {
    const tab = await browser.open(t, pages.lost());
    await tab.shoot("lost");
    assert.equal(await tab.text("h1"), "1 finding: 3 records acknowledged and then lost");
    assert.match(
      await tab.text("#findings li"),
      /“checkout” on orders-0, offsets 5-7\d+\.\d{3} safter hold-replication 2, hold-replication 3, kill 1$/,
    );
    assert.match(await tab.text("#overview [data-key=faults] title"), /Broker 1 is killed/);
    assert.match(await tab.text("#overview [data-key='node 1'] title"), /^down$/m);
    assert.deepEqual(await tab.texts("#chart .band.leader title"), ["LEADER, epoch 0", "LEADER, epoch 1"]);
    assert.match(await tab.text("#chart text.fate"), /^offsets 5–7/);
    assert.deepEqual(await tab.texts("#chart .mark.loss .label"), ["3 records dropped"]);
    assert.match(
      await tab.text("#events .loss p"),
      /^Broker 1 drops offsets 5–7 .*“checkout” had been told that they were stored/,
    );
    assert.match(await tab.text("#finding"), /checkout.*acks=all/);
    const played = await browser.open(t, pages.played());
    assert.deepEqual(await played.texts("#findings, #events"), await tab.texts("#findings, #events"));
  });

  it("a click on a finding moves to its moment and marks its causes", async (t) => {
    const tab = await browser.open(t, pages.lost());
    await tab.pick("idle-1");
    assert.deepEqual(await tab.texts("#finding, .mark.loss, .mark.cause, path.doomed"), []);
    await tab.page.click("#findings li a");
    assert.equal(await tab.text("#subject"), "What happened to orders-0");
    assert.equal(await tab.focused(), "subject");
    assert.equal(await tab.page.evaluate(() => location.hash), "#partition=orders-0&finding=lost:checkout:orders-0:1");
    assert.deepEqual(await tab.texts(".mark.cause .label"), ["hold-replication 2", "hold-replication 3", "kill 1"]);
    assert.equal((await tab.texts("#events .cause .tag")).length, 3);
    assert.match(await tab.text("#events [aria-current]"), /3 records acknowledged and then lost/);
    await tab.page.click("#finding dd:nth-of-type(3) a:last-of-type");
    assert.match(await tab.text("#events [aria-current]"), /Broker 1 is killed/);
  });

  it("a link leads to a partition or an event, and the browser's history leads back", async (t) => {
    const tab = await browser.open(t, `${pages.lost()}#partition=idle-1`);
    assert.deepEqual(await tab.texts("#subject, #picker option:checked"), ["What happened to idle-1", "idle-1"]);
    await tab.page.click("#events li:nth-child(3) a");
    const [address, event] = [await tab.page.evaluate(() => location.href), await tab.text("#events li:nth-child(3)")];
    assert.equal(await (await browser.open(t, address)).text("#events [aria-current]"), event);
    await tab.page.evaluate(() => history.back());
    await tab.page.waitForFunction(() => !document.querySelector("#events [aria-current]"), { polling: 100 });
    await tab.page.evaluate(() => void (location.hash = "#partition=nothing-0"));
    await tab.shows("#missing", "no partition “nothing-0”");
  });

  it("a re-created topic has a name of its own, and not its predecessor's finding", async (t) => {
    const tab = await browser.open(t, pages.recreated());
    const names = (await tab.texts("#picker option")).filter((name) => name.startsWith("orders"));
    assert.deepEqual(names, ["orders-0 (1 of 2, deleted) (finding)", "orders-0 (2 of 2)"]);
    assert.equal((await tab.texts("#events .finding")).length, 1);
    await tab.pick("orders-0 (2 of 2)");
    assert.deepEqual(await tab.texts("#finding, #events .finding, #events .loss, #events .fault"), []);
  });

  it("a group shows its members, its rebalances with their reasons, its commits and its lag", async (t) => {
    const tab = await browser.open(t, pages.pipeline());
    assert.match(await tab.text("#overview .name"), /^billinggeneration 14, lag 40$/m);
    await tab.page.click("#overview [data-key='group=billing'] .name a");
    await tab.shoot("group");
    assert.match(
      await tab.text("#totals"),
      /^Generation 14, after \d+ rebalances\. \d+ commits, .* 40 on orders-0 \(committed 60, end 100\)/,
    );
    const events = await tab.text("#events p");
    assert.match(events, /rebalances, because member “reader” #1 joins/);
    assert.match(events, /rebalances, because it is made to/);
    assert.match(events, /member “reader” #1 is evicted/);
    assert.match(events, /Generation 14 of group “billing” is stable after .*: “reader” #2 has orders-0/);
    assert.match(await tab.text("#chart [data-key='group=billing'] text"), /“reader” #2\nlag 40/);
    assert(await tab.page.$("#overview path.commits[d^=M]"));
  });

  it("a client shows its errors and what it did next, and a transactional id how each transaction ended", async (t) => {
    const tab = await browser.open(t, `${pages.pipeline()}#client=writer`);
    await tab.shoot("client");
    assert.match(
      await tab.text("#events .error p"),
      /Produce for orders-0 gets NOT_LEADER_OR_FOLLOWER from broker \d\. That happens 2 times\.Next: .*Metadata.* Produce succeeds on broker \d after/,
    );
    assert.match(await tab.text("#events .fault p"), /is made to answer Produce with NOT_LEADER_OR_FOLLOWER/);
    await tab.pick("shop");
    await tab.shoot("transaction");
    assert.equal(await tab.text("#totals"), "3 transactions committed and 2 aborted.");
    assert.match(
      await tab.text("#events p"),
      /3 transactions of “shop” are committed[^]*The producer aborts[^]*The coordinator aborts .* its time has run out/,
    );
    assert.match(await tab.text("#chart [data-key='transaction=shop'] title"), /open[^]*aborted/);
  });

  it("a run says how it failed, although it has no findings", async (t) => {
    assert.match(
      await (await browser.open(t, pages.failed())).text("#verdict.bad h1"),
      /^The program ended with status 7\. No findings, but nothing was tested/,
    );
  });

  it("every kind of fault makes an event and a band", async (t) => {
    const tab = await browser.open(t, `${pages.faults()}#cluster=all`);
    assert.match(
      await tab.text("#events p"),
      /held back for 1s[^]*clocks of broker 1[^]*“hold-back fetch 1s from=2” has run its time/,
    );
    const bands = await tab.text("#overview .band.ailing title");
    for (const band of ["fetch held back", "clock skewed", "disk full", "slow to 2", "disk failing"])
      assert(bands.includes(band), band);
  });

  it("a real Kafka's metadata log says what became of each partition's leader", async (t) => {
    const tab = await browser.open(t, pages.replay());
    await tab.shoot("replay");
    assert.match(
      await tab.text("h1"),
      /^26 partitions changed leader, 2 had an unclean election, and 7 ended offline$/,
    );
    assert.match((await tab.texts("#leaders tbody tr:first-child td")).join(), /^sensors-0,4,1,has a leader$/);
    assert.match(await tab.text("#leaders tbody tr"), /^payments-3.*offline$/m);
    assert.equal(await tab.text("#subject"), "What happened to sensors-0");
    assert.match(await tab.text("#events .election"), /UNCLEAN election of broker 1/);
  });

  it("a simulated seed is drawn", async (t) => {
    const tab = await browser.open(t, pages.sim());
    await tab.shoot("sim");
    assert.match(await tab.text("#verdict"), /No checker of the simulator failed/);
    assert((await tab.texts("#overview .band")).length > 0);
  });

  it("a long story is drawn a stretch at a time, and says what was not kept", async (t) => {
    const tab = await browser.open(t, pages.long());
    const last = async () => Number((await tab.texts("#chart .number")).at(-1));
    const end = await last();
    await tab.page.click("#earlier");
    assert((await last()) < end);
    assert.match(await tab.text("#limits"), /[\d,]+ older events that no finding needs were not kept/);
    await tab.page.evaluate(() => void (location.hash = "#cluster=all&event=0"));
    await tab.shows("#events .gap", "not kept");
  });

  it("a hunt shows its faults, the reaction, the output, the command and what was tried", async (t) => {
    const tab = await browser.open(t, pages.hunt());
    await tab.shoot("hunt");
    assert.match(await tab.text("h1"), /^Found a failure in \d+ runs .*: the test ended with status 1$/);
    const [failure, tried] = await tab.texts(".account");
    assert.match(
      failure,
      /Faulton Produce client=fragile.*The client's reactionProduce: .*the order was lost.*mootlog run .*--script .* node clients\/fragile\.js/s,
    );
    assert.match(tried, /^What was triedRuns\d+.*requests \d+/);
    assert.equal(await tab.text("#rerun h2"), "One more run of the failure");
    assert.match(await tab.text("#events .cause"), /For client “fragile”/);
    assert.equal(await tab.page.$("#injected"), null);
    assert.match(await (await browser.open(t, pages.untested())).text("#verdict.unsure"), /^Nothing was tested/);
  });

  it("names and values that are made of HTML stay text", async (t) => {
    const lost = await browser.open(t, pages.recreated());
    assert((await lost.text("#finding h3")).includes(`“${MARKUP}”`));
    assert((await lost.text("#events .loss")).includes(`“${MARKUP} 5”`));
    const tab = await browser.open(t, pages.markup());
    for (const name of ["billing", "reader", "shop"]) {
      await tab.pick(name);
      assert((await tab.text("#subject")).endsWith(name + MARKUP));
      assert.equal(await tab.page.$("img, #injected"), null);
    }
  });

  it("the policy stops a script that did get in", async (t) => {
    const { page } = await browser.open(t, pages.failed(), { expected: /Content.Security.Policy/ });
    await page.evaluate(() => {
      document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
    });
    assert.equal(await page.title(), "mootlog timeline");
  });
}
