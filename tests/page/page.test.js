// The timeline page in a real browser. `run` sets the variables.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import puppeteer from "puppeteer-core";

const { MOOTLOG = "", CHROMIUM, SCREENSHOTS } = process.env;
const MARKUP = `</script><!--<img src=x onerror=alert(1)><b id=injected>&amp;`;

const folder = mkdtempSync(join(tmpdir(), "mootlog-page-"));
// Chromium's sandbox cannot start as root, which is what a container runs tests as.
const browser = await puppeteer.launch({ executablePath: CHROMIUM, args: process.getuid?.() === 0 ? ["--no-sandbox"] : [] });
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

/** Runs a subcommand with `--html`, and returns the page's address. @param {string} verb @param {string[]} args */
function pageOf(verb, ...args) {
  const file = join(folder, `${verb}.html`);
  execFileSync(MOOTLOG, [verb, "--html", file, ...args], { stdio: "pipe" });
  return pathToFileURL(file).href;
}

/** @param {string} client @param {string[]} flags */
function lostWrite(client, ...flags) {
  const checkpoints = "replica.high.watermark.checkpoint.interval.ms=10";
  return pageOf("run", "--seed", "1", "-c", checkpoints, ...flags, "--", "node", "producer.js", client);
}

/** Opens a page, and collects all that it should not do: errors, dialogs, and requests for anything else. @param {string} url */
async function open(url) {
  const page = await browser.newPage();
  /** @type {string[]} */
  const complaints = [];
  page.on("console", (message) => complaints.push(message.text()));
  page.on("pageerror", (error) => complaints.push(String(error)));
  page.on("dialog", (dialog) => complaints.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url() !== new URL(url).href && complaints.push(request.url()));
  await page.setViewport({ width: 1200, height: 300 });
  await page.goto(url);
  const texts = (/** @type {string} */ selector) => page.$$eval(selector, (all) => all.map((it) => it.textContent));
  const shoot = async (/** @type {string} */ name) => {
    if (SCREENSHOTS) await page.screenshot({ path: `${join(SCREENSHOTS, name)}.png`, fullPage: true });
  };
  return { page, complaints, texts, shoot };
}

test("a lost acks=1 write is shown and explained, and its recording draws the same", async () => {
  const recording = join(folder, "recording");
  const { page, complaints, texts, shoot } = await open(lostWrite("checkout", "--record", recording));
  await shoot("timeline");
  assert.deepEqual(await texts("#picker option:checked"), ["orders-0"]);
  assert.deepEqual(await texts(".lane .name"), ["Broker 1", "Broker 2", "Broker 3"]);
  assert.deepEqual(await texts(".lane text.leader"), ["LEADER, epoch 0", "LEADER, epoch 1"]);
  assert.deepEqual(await texts(".lane .fate"), ["offsets 5–7: the next leader never got them"]);
  assert.match((await texts("#events .loss p")).join(), /^Broker 1 drops offsets 5–7 .*acks=1/);
  assert.match((await texts("#findings")).join(), /checkout.*acks=all/);
  assert.equal((await texts(".mark.finding")).length, 1);

  const played = await open(pageOf("play", recording));
  assert.deepEqual(await played.texts("#findings, #story"), await texts("#findings, #story"));

  const idle = await page.$$eval("option", (all) => all.find((it) => it.text === "idle-1")?.value ?? "");
  await page.select("#picker", idle);
  assert.deepEqual(await texts("#events .loss, #findings article, .doomed:not(li)"), []);
  assert.deepEqual([...complaints, ...played.complaints], []);
});

test("a client id and a value made of HTML stay text", async () => {
  const { page, complaints, texts, shoot } = await open(lostWrite(MARKUP));
  await shoot("markup");
  assert((await texts("#findings h2")).join().includes(`“${MARKUP}”`));
  assert((await texts("#events .loss")).join().includes(`“${MARKUP} 5”`));
  assert.equal(await page.$("img, #injected"), null);
  assert.deepEqual(complaints, []);
});

test("the policy stops a script that did get in", async () => {
  const { page, complaints } = await open(pageOf("run", "--", "true"));
  await page.evaluate(() => {
    document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
  });
  assert.equal(await page.title(), "mootlog timeline");
  assert.match(complaints.join(), /Content Security Policy/);
});

test("a real Kafka's metadata log opens on its unclean election", async () => {
  const { complaints, texts, shoot } = await open(pageOf("replay", "../data/kraft/4.1-eventful"));
  await shoot("replay");
  assert.deepEqual(await texts("#picker option:checked"), ["sensors-0"]);
  assert.match((await texts("#events .election")).join(), /UNCLEAN election of broker 1/);
  assert.deepEqual(complaints, []);
});

test("a simulated seed is drawn", async () => {
  const { complaints, texts, shoot } = await open(pageOf("sim", "--seed", "3"));
  await shoot("sim");
  assert((await texts("#chart path.end")).length > 0);
  assert.deepEqual(complaints, []);
});

test("a long story is drawn a stretch at a time, and says what it dropped", async () => {
  const scenario = join(folder, "scenario");
  const start = "mootlog-scenario 1\n> cluster\n> create-topic orders:300\n";
  writeFileSync(scenario, start + "> pause 1\n> resume 1\n".repeat(250));
  const { page, complaints, texts } = await open(pageOf("play", "--rewrite", scenario));
  assert.equal((await texts("#chart .number")).at(-1), "401");
  await page.click("#earlier");
  assert.equal((await texts("#chart .number")).at(-1), "395");
  assert.match((await texts("#limits")).join(), /Of 300 partitions, the 256 .*The 100 oldest events were dropped/);
  assert.deepEqual(complaints, []);
});

test("the control URL serves a page that keeps up", async (t) => {
  const server = spawn(MOOTLOG, ["serve", "--port", "0", "--topic", "orders"], { stdio: ["ignore", "pipe", "inherit"] });
  t.after(() => server.kill());
  const url = /control=(\S+)/.exec(String(await once(server.stdout, "data")))?.[1] ?? "";
  const { page, complaints } = await open(url);
  execFileSync(MOOTLOG, ["ctl", "--control", url, "kill", "2"]);
  await page.waitForSelector("::-p-text(Broker 2 is killed.)");
  assert.deepEqual(complaints, []);
  server.kill();
  await page.waitForSelector("::-p-text(no longer answers)");
});
