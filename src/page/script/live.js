// Keeping the page of a running cluster up to date, and saying so when it is not.

const REFRESH_MS = 1000;
/** How long an answer may take before the page says that it is out of date, and before it asks anew. */
const PATIENCE_MS = 3000;
const GIVE_UP_MS = 30000;
const NO_ANSWER = "the cluster does not answer";

/** The cluster sent no page. The message says why. */
class NoPage extends Error {}

/** @param {"good" | "bad"} tone @param {string} text */
function showStatus(tone, text) {
  part("status").className = tone;
  patch(part("status"), text);
}

/** The address keeps its query, so that the token which let the reader in lets this in too. @returns {Promise<Page>} */
async function fetchPage() {
  const asking = fetch(`page.json${location.search}`, { signal: AbortSignal.timeout(GIVE_UP_MS) });
  const [isOk, body] = await asking
    .then(async (response) => [response.ok, await response.json()])
    .catch(() => Promise.reject(new NoPage(NO_ANSWER)));
  if (!isOk) throw new NoPage(`the cluster says “${body.error}”`);
  return body;
}

/** @param {unknown} error */
function trouble(error) {
  return error instanceof NoPage ? error.message : `the cluster's answer cannot be drawn (${error})`;
}

/**
 * Never returns, since a cluster that was frozen or cut off may answer again.
 * @param {(page: Page) => void} show
 */
async function keepUp(show) {
  let [answered, failures, wait] = [new Date(), 0, REFRESH_MS];
  const warn = (/** @type {string} */ what) =>
    showStatus(
      "bad",
      `Not live: ${what}. The page shows it as it was at ${answered.toLocaleTimeString()}, and keeps asking.`,
    );
  showStatus("good", "● Live");
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    const asked = performance.now();
    const silence = setTimeout(() => warn(NO_ANSWER), PATIENCE_MS);
    try {
      show(await fetchPage());
      [answered, failures] = [new Date(), 0];
      showStatus("good", "● Live");
    } catch (error) {
      // One request may fail by chance.
      if (++failures > 1) warn(trouble(error));
    }
    clearTimeout(silence);
    // A large cluster's picture takes it a while, which must stay a small share of its time.
    wait = Math.min(Math.max(REFRESH_MS, 4 * (performance.now() - asked)), 5 * REFRESH_MS);
  }
}
