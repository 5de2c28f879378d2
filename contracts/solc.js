#!/usr/bin/env node
// The part of the native solc command that py-solc-x, forge and slither use, on top of solc-js.
const fs = require("fs");
const path = require("path");
const solc = require("solc");

function read(name) {
  const file = [name, path.join("node_modules", name)]
    .map((candidate) => path.resolve(__dirname, candidate))
    .find(fs.existsSync);
  return file ? { contents: fs.readFileSync(file, "utf8") } : { error: `${name} not found` };
}

if (process.argv.includes("--standard-json")) {
  process.stdout.write(solc.compile(fs.readFileSync(0, "utf8"), { import: read }));
} else {
  console.log(`solc, the solidity compiler commandline interface\nVersion: ${solc.version()}`);
}
