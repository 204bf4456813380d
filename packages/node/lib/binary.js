// Where the program is.
"use strict";

const fs = require("node:fs");
const path = require("node:path");

const PLATFORM = `${process.platform}-${process.arch}`;

/** @param {string} platform */
function programFor(platform) {
  return platform.startsWith("win32") ? "mootlog.exe" : "mootlog";
}

/**
 * A package that was built from a checkout holds the program. That of a release depends on one that does.
 * @returns {string}
 */
function findBinary() {
  if (process.env.MOOTLOG_BINARY) return process.env.MOOTLOG_BINARY;
  const own = path.join(__dirname, "..", "native", PLATFORM, programFor(PLATFORM));
  if (fs.existsSync(own)) return own;
  try {
    return path.join(path.dirname(require.resolve(`mootlog-${PLATFORM}/package.json`)), programFor(PLATFORM));
  } catch {
    throw new Error(
      `there is no program for ${PLATFORM}: install mootlog-${PLATFORM} from the same release, or name one in MOOTLOG_BINARY`,
    );
  }
}

module.exports = { PLATFORM, findBinary, programFor };
