#!/usr/bin/env node
// The `mootlog` command. It stands between the shell and the program, so it passes on signals and the status.
"use strict";

const { spawn } = require("node:child_process");
const { findBinary } = require("../lib/binary.js");

/** @type {NodeJS.Signals[]} */
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

/** @param {unknown} error */
function fail(error) {
  console.error(`mootlog: ${error instanceof Error ? error.message : error}`);
  process.exit(127);
}

try {
  const child = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" }).on("error", fail);
  for (const signal of SIGNALS) {
    // On Windows the console tells the program itself, and `kill` would end it before it has printed its verdict.
    process.on(signal, () => process.platform === "win32" || child.kill(signal));
  }
  child.on("exit", (status, signal) => {
    SIGNALS.forEach((it) => process.removeAllListeners(it));
    process.exitCode = status ?? 1;
    if (signal) process.kill(process.pid, signal);
  });
} catch (error) {
  fail(error);
}
