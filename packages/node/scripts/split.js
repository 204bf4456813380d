// Packs a release: one package for each platform's program, and the main one, which depends on whichever fits.
// Usage: split.js BINARIES OUT PLATFORM...
"use strict";

const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const { programFor } = require("../lib/binary.js");

const HERE = path.join(__dirname, "..");
const LICENCES = ["LICENSE-APACHE", "LICENSE-MIT"].map((name) => path.join(HERE, "../..", name));
const [binaries, out, ...platforms] = process.argv.slice(2);
const manifest = JSON.parse(fs.readFileSync(path.join(HERE, "package.json"), "utf8"));

/**
 * @param {object} description The package.json.
 * @param {string[]} contents Files and folders.
 */
function pack(description, contents) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "mootlog-"));
  try {
    for (const source of [...contents, ...LICENCES]) {
      fs.cpSync(source, path.join(folder, path.basename(source)), { recursive: true });
    }
    fs.writeFileSync(path.join(folder, "package.json"), JSON.stringify(description, null, 2));
    execFileSync("npm", ["pack", "--silent", "--pack-destination", path.resolve(out)], { cwd: folder });
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

const { version, license } = manifest;
for (const platform of platforms) {
  const [system, cpu] = platform.split("-");
  const description = `The mootlog program for ${platform}`;
  // Without `preferUnplugged`, Yarn would keep the program in a zip file, where it cannot be run.
  const limits = { os: [system], cpu: [cpu], preferUnplugged: true };
  const program = path.join(binaries, platform, programFor(platform));
  pack({ name: `mootlog-${platform}`, version, description, license, ...limits }, [program]);
}
const optionalDependencies = Object.fromEntries(platforms.map((platform) => [`mootlog-${platform}`, version]));
pack({ ...manifest, scripts: undefined, optionalDependencies }, [path.join(HERE, "bin"), path.join(HERE, "lib")]);
