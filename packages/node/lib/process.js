// The `mootlog fixture` process behind a cluster.
"use strict";

const { spawn } = require("node:child_process");
const http = require("node:http");
const { findBinary } = require("./binary.js");

// Read at once, so that a test which replaces the environment still joins the run that it is under.
const RUN = process.env.MOOTLOG_RUN ? { MOOTLOG_RUN: process.env.MOOTLOG_RUN } : {};

/**
 * @typedef {object} Ready
 * @property {string} bootstrap
 * @property {string} control
 * @property {string | null} token
 * @property {Record<string, string>} client
 * @property {string | null} security_dir
 */

class MootlogError extends Error {
  name = "MootlogError";
}

/** It ends when its standard input does, and so when this process dies. It uses no timer, since tests fake those. */
class Process {
  #child;
  /** @type {{ resolve(reply: any): void, reject(error: Error): void }[]} */
  #waiting = [];
  /** @type {Error | undefined} */
  #failure;
  #ended;

  /** @param {string[]} flags */
  constructor(flags) {
    const binary = findBinary();
    const env = { ...process.env, ...RUN };
    this.#child = spawn(binary, ["fixture", ...flags], { stdio: ["pipe", "pipe", "inherit"], env, windowsHide: true });
    this.#child.on("error", (error) => this.#fail(`cannot run ${binary}: ${error.message}`));
    // If the process has ended, its last line or its status says why.
    this.#child.stdin.on("error", () => {});
    let rest = "";
    this.#child.stdout.setEncoding("utf8").on("data", (text) => {
      const lines = (rest + text).split("\n");
      rest = lines.pop() ?? "";
      lines.forEach((line) => this.#receive(line));
    });
    this.#ended = new Promise((resolve) => this.#child.on("close", resolve)).then(() => {
      const status = this.#child.exitCode ?? this.#child.signalCode;
      this.#fail(status === 0 ? "the cluster has stopped" : `mootlog ended with ${status}; see its standard error`);
    });
    /** @type {Promise<Ready>} */
    this.ready = this.#next();
  }

  /**
   * @param {string | string[]} command
   * @returns {Promise<any>}
   */
  async command(command) {
    const { control, token } = await this.ready;
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    let response;
    let text = "";
    try {
      response = await new Promise((resolve, reject) => {
        const request = http.request(`${control}/command`, { method: "POST", headers, agent: false }, resolve);
        request.on("error", reject).end(JSON.stringify({ command }));
      });
      for await (const part of response.setEncoding("utf8")) text += part;
    } catch (cause) {
      throw new MootlogError(this.#failure?.message ?? `the cluster did not answer: ${cause}`, { cause });
    }
    const reply = JSON.parse(text);
    if (response.statusCode !== 200) throw new MootlogError(reply.error);
    return reply;
  }

  /** @param {object} request */
  ask(request) {
    this.#child.stdin.write(JSON.stringify(request) + "\n");
    return this.#next();
  }

  async end() {
    this.#keepAlive(true);
    this.#child.stdin.end();
    await this.#ended;
  }

  /** @returns {Promise<any>} */
  #next() {
    if (this.#failure) return Promise.reject(this.#failure);
    this.#keepAlive(true);
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  /** @param {string} line */
  #receive(line) {
    if (!line.startsWith("{")) return this.#fail(`this is not mootlog, which would not print ${line}`);
    const reply = JSON.parse(line);
    if (reply.error) return this.#fail(reply.error);
    this.#waiting.shift()?.resolve(reply);
    this.#keepAlive(this.#waiting.length > 0 || this.#child.stdin.writableEnded);
  }

  /** @param {string} message */
  #fail(message) {
    const failure = (this.#failure ??= new MootlogError(message));
    this.#waiting.splice(0).forEach(({ reject }) => reject(failure));
    this.#child.stdin.end();
  }

  /**
   * A cluster that was never closed, as after a test's timeout, must not keep Node running.
   * @param {boolean} isAwaited
   */
  #keepAlive(isAwaited) {
    const pipes = /** @type {import("node:net").Socket[]} */ ([this.#child.stdin, this.#child.stdout]);
    for (const handle of [this.#child, ...pipes]) handle[isAwaited ? "ref" : "unref"]();
  }
}

module.exports = { MootlogError, Process };
