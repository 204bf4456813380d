// Puts this machine's program in the package: the one that MOOTLOG_BINARY names, or else one that Cargo builds.
"use strict";

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { PLATFORM, programFor } = require("../lib/binary.js");

const HERE = path.join(__dirname, "..");
const ROOT = path.join(HERE, "../..");

/** @returns {string} */
function compiled() {
  const flags = ["build", "--release", "--locked", "-p", "mootlog", "--message-format=json-render-diagnostics"];
  try {
    const output = execFileSync("cargo", flags, { cwd: ROOT, encoding: "utf8", maxBuffer: Infinity });
    const messages = output.trim().split("\n").map((line) => JSON.parse(line));
    return messages.findLast((message) => message.executable).executable;
  } catch (cause) {
    throw new Error("building mootlog from its source needs Rust; or name a built one in MOOTLOG_BINARY", { cause });
  }
}

const binary = process.env.MOOTLOG_BINARY || compiled();
const program = fs.readFileSync(binary);
fs.rmSync(path.join(HERE, "native"), { recursive: true, force: true });
fs.mkdirSync(path.join(HERE, "native", PLATFORM), { recursive: true });
fs.writeFileSync(path.join(HERE, "native", PLATFORM, programFor(PLATFORM)), program, { mode: 0o755 });
for (const licence of ["LICENSE-APACHE", "LICENSE-MIT"]) {
  fs.copyFileSync(path.join(ROOT, licence), path.join(HERE, licence));
}
