// Whether the page can be read and used: in a narrow window, in the dark, and with the keyboard.

import assert from "node:assert/strict";
import { it } from "node:test";

import { LONG_TOPIC, pages } from "./pages.js";

export function testLooks(browser) {
  const views = [
    ["lost", "", 1240, false],
    ["lost", "", 640, true],
    ["lost", "", 360, false],
    ["pipeline", "#group=billing", 1240, true],
    ["pipeline", "#client=writer", 640, false],
    ["replay", "", 640, false],
    ["hunt", "", 640, true],
  ];
  for (const [name, hash, width, isDark] of views) {
    const theme = isDark ? "dark" : "light";
    it(`${name}${hash} is legible and accessible at ${width}px, in the ${theme} theme`, async (t) => {
      const tab = await browser.open(t, pages[name]() + hash, { width, isDark });
      await tab.shoot(`${name}-${width}-${theme}`);
      const red = await tab.page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
      assert.equal(red < 128, isDark);
      await tab.assertLegible();
      await tab.assertAccessible();
    });
  }

  it("a long topic name hides no partition number", async (t) => {
    const tab = await browser.open(t, `${pages.faults()}#partition=${LONG_TOPIC}-12`, { width: 360 });
    await tab.shoot("long-name");
    assert.equal(await tab.text("#subject"), `What happened to ${LONG_TOPIC}-12`);
    assert.match(await tab.text("#picker option:checked"), /^com\.example\S{0,12}…\S{0,12}-12$/);
    assert(await tab.page.$eval("#picker", (it) => it.offsetWidth < it.closest("#story").offsetWidth));
    await tab.assertLegible();
  });

  it("Enter on an event or on the pager keeps the focus", async (t) => {
    const tab = await browser.open(t, pages.lost(), { width: 640 });
    await tab.page.focus("#events li:nth-child(2) a");
    await tab.page.keyboard.press("Enter");
    assert.equal(await tab.text("#events [aria-current] a"), "2");
    assert.equal(await tab.focused(), "Event 2");
    await tab.page.keyboard.press("Tab");
    assert.equal(await tab.focused(), "Event 3");
    await tab.page.focus("#later");
    for (let presses = 0; presses < 4; presses++) await tab.page.keyboard.press("Enter");
    assert(await tab.page.$("#later[aria-disabled]"));
    assert.equal(await tab.focused(), "later");
  });
}
