// Checks the page that `large` has made, against the report of the same run.

import assert from "node:assert/strict";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { Browser, browsers } from "./browser.js";

const [file, report] = ["html", "json"].map((extension) => join(process.env.SCREENSHOTS, `large.${extension}`));
const { findings, seen } = JSON.parse(readFileSync(report, "utf8")).verdict;

test("the page is under 5 MB", (t) => {
  t.diagnostic(`${statSync(file).size} bytes, for ${findings.length} findings and ${JSON.stringify(seen)}`);
  assert(findings.length > 0 && statSync(file).size < 5e6);
});

/** Runs in the page: follows every finding's link, and says what it led to. */
function visitFindings() {
  for (const key of [...document.querySelectorAll("#findings .more")].map((it) => it.dataset.list)) {
    document.querySelector(`[data-list="${key}"]`).click();
  }
  return [...document.querySelectorAll("#findings li a")].map((link) => {
    link.click();
    const texts = (selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent);
    return {
      where: texts("#finding dd")[0],
      picked: texts("#picker option:checked")[0],
      causes: texts("#finding dd:nth-of-type(3) a"),
      told: texts("#events .cause p").filter((text) => !text.includes("The fault “")).length,
      marked: texts(".mark.cause").length,
      isDrawn: texts(".mark.finding .ring").length === 1,
    };
  });
}

for (const name of browsers) {
  test(`every finding leads to its causes in ${name}`, async (t) => {
    const browser = new Browser(name);
    // The first page of a browser waits for the browser.
    await browser.open(t, "about:blank");
    const tab = await browser.open(t, pathToFileURL(file).href);
    t.after(() => browser.close());
    const painted = () =>
      new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
    t.diagnostic(`it was drawn after ${Math.round(await tab.page.evaluate(painted))} ms`);
    await tab.shoot("large");
    await tab.assertLegible();
    const visited = await tab.page.evaluate(visitFindings);
    const expected = findings.map(
      ({ partition, faults }) => `${partition.topic}-${partition.index} ${faults.map((it) => it.command)}`,
    );
    assert.deepEqual(visited.map(({ where, causes }) => `${where.split(",")[0]} ${causes}`).sort(), expected.sort());
    for (const { where, picked, causes, told, marked, isDrawn } of visited) {
      assert(where.startsWith("__") || picked.startsWith(where.split(",")[0]), `${where} is shown as ${picked}`);
      assert.deepEqual(
        { where, told, marked, isDrawn },
        { where, told: causes.length, marked: causes.length, isDrawn: true },
      );
    }
    assert.deepEqual(
      visited.filter((it) => it.causes.length === 0),
      [],
    );
  });
}
