"use strict";

const { findBinary } = require("./binary.js");
const { VerdictError, startCluster } = require("./cluster.js");
const { MootlogError } = require("./process.js");

/**
 * @param {import("./index").Options} options
 * @param {(kafka: import("./index").Cluster, ...rest: any[]) => unknown} body
 */
function withCluster(options, body) {
  if (typeof body !== "function") throw new TypeError("write withCluster(options, async (kafka) => { ... })");
  // A runner takes a declared parameter for a `done` callback or a request for fixtures, so there is none.
  return async function () {
    const [context] = arguments;
    const kafka = await startCluster(options);
    const test = testName(context);
    // node:test and Vitest abort this when the test outlasts its time, and the body may then never end.
    const timedOut = () => kafka.close({ test, failed: true }).catch(() => {});
    context?.signal?.addEventListener?.("abort", timedOut);
    try {
      await body(kafka, ...arguments);
    } catch (error) {
      const isSkipped = /** @type {any} */ (error)?.code === "VITEST_PENDING";
      await kafka.close({ test, failed: !isSkipped }).catch(console.error);
      throw error;
    } finally {
      context?.signal?.removeEventListener?.("abort", timedOut);
    }
    await kafka.close({ test });
  };
}

/**
 * Vitest and node:test pass a context with the name. Jest keeps it in its global `expect`.
 * @param {any} context
 */
function testName(context) {
  const jest = /** @type {any} */ (globalThis).expect?.getState?.().currentTestName;
  return String(context?.task?.name ?? jest ?? context?.name ?? "test");
}

module.exports = { MootlogError, VerdictError, findBinary, startCluster, withCluster };
