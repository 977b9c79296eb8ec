// Tar archives of local directories. The package tar is imported on first use, since loading it takes longer than many commands.

import fs from "node:fs/promises";
import path from "node:path";

import type { ReadEntry } from "tar";

import { createError } from "./errors.ts";

/** Yields an archive that has directory as the entry ".". */
export async function* packDirectory(directory: string): AsyncGenerator<Uint8Array, void> {
  const tar = await import("tar");
  yield* tar.create({ cwd: await fs.realpath(directory), strict: true }, ["."]);
}

/** Extracts the contents of archive's top directory. A symbolic link may point anywhere, so nothing is written through one. */
export async function extractDirectory(archive: AsyncIterable<Uint8Array>, destination: string): Promise<void> {
  const tar = await import("tar");
  await fs.mkdir(destination, { recursive: true });
  // The package would change or reject many targets, so symbolic links are created last.
  const targetsByLinkName = new Map<string, string>();
  const filter = (name: string, entry: ReadEntry): boolean => {
    const target = entry.type === "SymbolicLink" ? entry.linkpath : targetsByLinkName.get(entry.linkpath ?? "");
    if (target !== undefined) targetsByLinkName.set(name, target);
    return target === undefined && entry.type !== "FIFO";
  };
  try {
    await tar.extract({ input: archive, cwd: destination, strip: 1, strict: true, preserveOwner: false, filter });
  } catch (cause) {
    const isRejectedEntry = cause instanceof Error && "tarCode" in cause && !("syscall" in cause);
    throw isRejectedEntry ? createError("denied", `cannot extract into ${destination}: ${cause.message}`, { cause }) : cause;
  }
  for (const [name, target] of targetsByLinkName) await createSymbolicLink(destination, name, target);
}

/** Creates or replaces the entry name, without its top directory, in destination. No parent may be a symbolic link. */
async function createSymbolicLink(destination: string, name: string, target: string): Promise<void> {
  let linkPath = destination;
  const elements = name.split("/").slice(1);
  for (const [index, element] of elements.entries()) {
    if (["", ".", ".."].includes(element) || (index > 0 && (await fs.lstat(linkPath)).isSymbolicLink())) {
      throw createError("denied", `cannot extract into ${destination}: the entry ${JSON.stringify(name)} may be outside it`);
    }
    linkPath = path.join(linkPath, element);
  }
  if (elements.length === 0) return;
  await fs.rm(linkPath, { force: true });
  await fs.symlink(target, linkPath);
}
