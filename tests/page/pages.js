// The saved pages that the tests open. Each is made once, for all browsers.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";

const { MOOTLOG = "", SCREENSHOTS } = process.env;
export const MARKUP = `</script><!--<img src=x onerror=alert(1)><b id=injected>&amp;`;
export const LONG_TOPIC = `com.example.${"payments.".repeat(24)}settled`;

export const folder = mkdtempSync(join(tmpdir(), "mootlog-page-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
const made = new Map();

/** Runs a subcommand with `--html`, and returns the page's address. */
function pageOf(name, status, verb, ...args) {
  if (!made.has(name)) {
    const file = join(folder, `${name}.html`);
    const ran = spawnSync(MOOTLOG, [verb, "--html", file, ...args], { encoding: "utf8" });
    assert.equal(ran.status, status, ran.stdout + ran.stderr);
    if (SCREENSHOTS) copyFileSync(file, join(SCREENSHOTS, `${name}.html`));
    made.set(name, pathToFileURL(file).href);
  }
  return made.get(name);
}

function scenario(name, steps) {
  const file = join(folder, `${name}.scenario`);
  writeFileSync(file, `mootlog-scenario 2\n${["cluster", ...steps].map((step) => `> ${step}\n`).join("")}`);
  return pageOf(name, 0, "play", "--rewrite", file);
}

function lostWrite(name, flags, ...args) {
  const checkpoints = "replica.high.watermark.checkpoint.interval.ms=10";
  return pageOf(
    name,
    0,
    "run",
    "--seed",
    "1",
    "-c",
    checkpoints,
    ...flags,
    "--",
    "node",
    "clients/producer.js",
    ...args,
  );
}

function pipeline(name, ...args) {
  const flags = ["--topic", "orders", "--topic", "invoices", "-c", "group.initial.rebalance.delay.ms=0"];
  return pageOf(name, 0, "run", ...flags, "--", "node", "clients/pipeline.js", ...args);
}

function hunt(name, status, ...args) {
  return pageOf(
    name,
    status,
    "hunt",
    "--topic",
    "orders",
    "--jobs",
    "2",
    "--faults",
    "requests",
    "--save",
    join(folder, name),
    ...args,
  );
}

export const pages = {
  lost: () => lostWrite("lost", ["--record", join(folder, "recording")], "checkout"),
  played: () => pages.lost() && pageOf("played", 0, "play", join(folder, "recording")),
  recreated: () => lostWrite("recreated", [], MARKUP, "delete-topic orders", "create-topic orders"),
  pipeline: () => pipeline("pipeline"),
  markup: () => pipeline("markup", MARKUP),
  failed: () => pageOf("failed", 7, "run", "--", "sh", "-c", "exit 7"),
  replay: () => pageOf("replay", 0, "replay", "../data/kraft/4.1-eventful"),
  sim: () => pageOf("sim", 0, "sim", "--seed", "3"),
  hunt: () => hunt("hunt", 1, "--", "node", "clients/fragile.js"),
  untested: () => hunt("untested", 5, "--", "true"),
  faults: () =>
    scenario("faults", [
      `create-topic ${LONG_TOPIC}:13`,
      ...[
        "hold-back fetch 1s from=2",
        "skew-clock 1 wall=5s",
        "fill-disk 3",
        "delay 1 2 20ms",
        "mend-disk 3",
        "fail-disk 3",
      ].flatMap((it) => [it, "advance 400ms"]),
    ]),
  // Each of these rules has a note of more than a kilobyte, so together they fill a page.
  long: () =>
    scenario(
      "long",
      Array(3200)
        .fill([`rule drop client=${"x".repeat(600)}`, "remove-rule all"])
        .flat(),
    ),
};
