// The timeline page in real browsers.

import { after, describe } from "node:test";

import { Browser, browsers } from "./browser.js";
import { testLive } from "./live.js";
import { testLooks } from "./looks.js";
import { testStories } from "./stories.js";

for (const name of browsers) {
  describe(name, () => {
    const browser = new Browser(name);
    after(() => browser.close());
    testStories(browser);
    testLooks(browser);
    testLive(browser);
  });
}
