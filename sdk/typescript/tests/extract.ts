// Extracts each archive in the arguments beside it, and prints those that are not rejected. internal/sdktest runs it.

import fs from "node:fs";

const { extractDirectory } = await import(new URL("archive.js", import.meta.resolve("@berth/sdk")).href);
for (const archivePath of process.argv.slice(2)) {
  await extractDirectory(fs.createReadStream(archivePath), `${archivePath}.typescript`).then(
    () => process.stdout.write(`${archivePath} was extracted\n`),
    () => undefined,
  );
}
