// Opening pages in each browser, and what is asked of every one. `run` and `large` set the variables.

import assert from "node:assert/strict";
import { join } from "node:path";

import axe from "axe-core";
import puppeteer from "puppeteer-core";

const { CHROMIUM, FIREFOX, SCREENSHOTS, BROWSERS = "" } = process.env;
export const browsers = BROWSERS.split(",");

/** Firefox takes its theme only at its start. */
function launch(name, isDark) {
  const patience = { timeout: 120_000, protocolTimeout: 300_000 };
  if (name === "firefox") {
    const extraPrefsFirefox = { "layout.css.prefers-color-scheme.content-override": isDark ? 0 : 1 };
    return puppeteer.launch({ browser: "firefox", executablePath: FIREFOX, extraPrefsFirefox, ...patience });
  }
  // Chromium's sandbox cannot start as root, which is what a container runs tests as.
  return puppeteer.launch({
    executablePath: CHROMIUM,
    args: process.getuid?.() === 0 ? ["--no-sandbox"] : [],
    ...patience,
  });
}

export class Browser {
  #launched = new Map();

  constructor(name) {
    this.name = name;
  }

  /**
   * Opens a page until the test ends, which then fails if the page had an error or a dialog, or loaded anything else.
   */
  async open(t, url, { width = 1240, isDark = false, expected = /$^/ } = {}) {
    const key = this.name === "firefox" && isDark;
    if (!this.#launched.has(key)) this.#launched.set(key, launch(this.name, isDark));
    const page = await (await this.#launched.get(key)).newPage();
    const complaints = [];
    const own = url.startsWith("http") ? new URL(url).origin : url.split("#")[0];
    page.setDefaultTimeout(90_000);
    page.on("console", (message) => complaints.push(message.text()));
    page.on("pageerror", (error) => complaints.push(String(error)));
    page.on("dialog", (dialog) => complaints.push(dialog.message()) && dialog.dismiss());
    page.on(
      "request",
      (request) => request.url().startsWith(own) || request.url() === "data:," || complaints.push(request.url()),
    );
    t.after(async () => {
      await page.close();
      assert.deepEqual(
        complaints.filter((it) => !expected.test(it)),
        [],
      );
    });
    if (this.name === "chromium")
      await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: isDark ? "dark" : "light" }]);
    await page.setViewport({ width, height: 900 });
    await page.goto(url);
    return new Tab(page, this.name);
  }

  async close() {
    for (const launched of this.#launched.values()) await (await launched).close();
  }
}

class Tab {
  constructor(page, browser) {
    this.page = page;
    this.browser = browser;
  }

  texts(selector) {
    return this.page.$$eval(selector, (all) => all.map((it) => it.textContent));
  }

  /** The texts of all that match, a line each. */
  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  /** Waits until one of those that match has this text in it. */
  async shows(selector, text) {
    const has = (selector, text) =>
      [...document.querySelectorAll(selector)].some((it) => it.textContent.includes(text));
    await this.page.waitForFunction(has, { polling: 100 }, selector, text);
  }

  /** Picks the entry that begins with this text. */
  async pick(text) {
    const value = await this.page.$$eval(
      "#picker option",
      (all, text) => all.find((it) => it.text.startsWith(text))?.value,
      text,
    );
    assert(value, `the picker has no ${text}`);
    await this.page.select("#picker", value);
  }

  focused() {
    return this.page.evaluate(() => document.activeElement.getAttribute("aria-label") ?? document.activeElement.id);
  }

  async shoot(name) {
    if (SCREENSHOTS)
      await this.page.screenshot({ path: `${join(SCREENSHOTS, `${name}-${this.browser}`)}.png`, fullPage: true });
  }

  /** Has axe check it against WCAG 2.2 AA and its own best practices. */
  async assertAccessible() {
    await this.page.evaluate(axe.source);
    const violations = await this.page.evaluate(async () => {
      const { violations } = await globalThis.axe.run({
        resultTypes: ["violations"],
        rules: { "target-size": { enabled: true } },
      });
      return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 200)} ${nodes[0].failureSummary}`);
    });
    assert.deepEqual(violations, []);
  }

  /** What axe cannot judge, since it takes a chart for an image. */
  async assertLegible() {
    assert.deepEqual(await this.page.evaluate(flaws), []);
  }
}

/** Runs in the page: every text of a chart is large enough, has contrast, and is clear of other text and of lines. */
function flaws() {
  const found = [];
  const { scrollWidth, clientWidth } = document.documentElement;
  if (scrollWidth > clientWidth) found.push(`the page is ${scrollWidth}px wide in a window of ${clientWidth}px`);
  const luminance = (colour) => {
    const linear = colour
      .match(/[\d.]+/g)
      .map((it) => it / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
  };
  const overlap = (a, b) =>
    a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 3 && b.top < a.bottom - 3;
  for (const svg of document.querySelectorAll("svg")) {
    const shapes = [...svg.querySelectorAll("rect, path, line, text")].map((it) => ({
      it,
      box: it.getBoundingClientRect(),
    }));
    const frame = svg.getBoundingClientRect();
    shapes.forEach(({ it, box }, place) => {
      if (it.tagName !== "text" || !it.textContent) return;
      const flaw = (what) => found.push(`“${it.textContent}” ${what}`);
      const [x, y] = [(box.left + box.right) / 2, (box.top + box.bottom) / 2];
      const isUnder = ({ it, box }) =>
        it.tagName === "rect" &&
        getComputedStyle(it).fill !== "none" &&
        box.left < x &&
        x < box.right &&
        box.top < y &&
        y < box.bottom;
      const backing = shapes.slice(0, place).findLastIndex(isUnder);
      const behind =
        backing < 0 ? getComputedStyle(document.body).backgroundColor : getComputedStyle(shapes[backing].it).fill;
      const [dark, light] = [luminance(getComputedStyle(it).fill), luminance(behind)].sort((a, b) => a - b);
      if (light / dark < 4.5) flaw(`has a contrast of ${(light / dark).toFixed(1)}`);
      if (box.height < 12) flaw(`is ${box.height}px high`);
      if (box.left < frame.left - 1 || box.right > frame.right + 1) flaw("is cut off");
      for (const other of shapes.slice(backing + 1)) {
        const isInTheWay =
          other.it.matches("line, .end, path.watermark") || (other.it.matches("text") && other.it !== it);
        if (isInTheWay && overlap(box, other.box))
          flaw(`is crossed by ${other.it.textContent || other.it.getAttribute("class")}`);
      }
    });
  }
  return found;
}
