import fs from "node:fs/promises";

import { extractDirectory, packDirectory } from "./archive.ts";
import { PrivateEndpoint } from "./endpoint.ts";
import { Subscription } from "./events.ts";
import { decodeFileChange, decodeFileEvent } from "./generated/decoders.ts";
import type { FileChange, FileEvent } from "./generated/models.ts";
import type { ReadOptions, TransferOptions, WatchOptions, WriteOptions } from "./generated/options.ts";
import { FileRoutes } from "./generated/routes.ts";
import { type Body, fileStreamOptions } from "./transport.ts";

/** A sandbox's files. A relative path starts in the shell's directory. */
export class Files extends FileRoutes {
  /** Reads a file's bytes. */
  read(path: string, options: ReadOptions = {}): Promise<Buffer> {
    return this.fetchBytes("GET", "/files", { ...options, path });
  }

  /** Reads a file as UTF-8, with U+FFFD for invalid bytes. */
  async readText(path: string, options: ReadOptions = {}): Promise<string> {
    return (await this.read(path, options)).toString();
  }

  /** Reads a file of any size in parts. */
  async *readChunks(path: string, options: ReadOptions = {}): AsyncGenerator<Buffer, void> {
    yield* (await this.send("GET", "/files", { ...options, path })).readChunks();
  }

  /** Creates or atomically replaces a file, and creates its parents. */
  async write(path: string, data: Body, options: WriteOptions = {}): Promise<FileChange> {
    return decodeFileChange(await this.uploadBody("PUT", "/files", { ...options, path }, data));
  }

  /** Copies a local file to path, or merges a local directory's contents into the directory path. */
  async upload(localPath: string, path: string, options: TransferOptions = {}): Promise<FileChange> {
    await using file = await fs.open(localPath);
    const info = await file.stat();
    const mode = (info.mode & 0o777).toString(8);
    if (!info.isDirectory()) return await this.write(path, file.createReadStream(fileStreamOptions), { ...options, mode });
    if (this.scope.transport.endpoint instanceof PrivateEndpoint) {
      const hostDir = await fs.realpath(localPath);
      return decodeFileChange(await this.uploadBody("POST", "/files/tree/upload", { ...options, path, hostDir }, ""));
    }
    return decodeFileChange(await this.uploadBody("PUT", "/files/tree", { ...options, path }, packDirectory(localPath)));
  }

  /**
   * Copies a file to localPath, or merges a directory's contents into it. Symbolic links are copied as they are.
   * Nothing is written through a link, and FIFOs are left out. A private server copies a directory itself,
   * which is several times faster, and keeps modes as `berth cp` does.
   */
  async download(path: string, localPath: string, options: TransferOptions = {}): Promise<void> {
    const info = await this.stat(path, options);
    if (info.type !== "directory") return this.downloadFile("/files", { ...options, path }, localPath, Number.parseInt(info.mode, 8));
    if (this.scope.transport.endpoint instanceof PrivateEndpoint) {
      await fs.mkdir(localPath, { recursive: true });
      await this.uploadBody("POST", "/files/tree/download", { ...options, path, hostDir: await fs.realpath(localPath) }, "");
      return;
    }
    using response = await this.send("GET", "/files/tree", { ...options, path });
    await extractDirectory(response.readChunks(), localPath);
  }

  /** Subscribes to the changes in a directory, by default the shell's. */
  watch(path?: string, options: WatchOptions = {}): Promise<Subscription<FileEvent>> {
    return Subscription.open(this, "/files/watch", { ...options, path }, (event) => decodeFileEvent(event.data));
  }
}
