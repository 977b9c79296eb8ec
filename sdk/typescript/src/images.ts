import fs from "node:fs/promises";
import path from "node:path";

import { packDirectory } from "./archive.ts";
import { PrivateEndpoint } from "./endpoint.ts";
import { decodeImage } from "./generated/decoders.ts";
import type { Image } from "./generated/models.ts";
import type { BuildOptions, RequestOptions } from "./generated/options.ts";
import { ImageRoutes } from "./generated/routes.ts";
import { createTruncatedStreamError, fileStreamOptions } from "./transport.ts";

export interface ImageBuildOptions extends BuildOptions {
  /** The values of ARG instructions. */
  args?: Record<string, string> | undefined;
  /** Gets the steps' output. */
  onOutput?: ((text: string) => void) | undefined;
}

/** The image store, which all profiles share. */
export class Images extends ImageRoutes {
  /** Builds the Dockerfile in a local directory. */
  async build(name: string, contextDir: string, { onOutput, ...options }: ImageBuildOptions = {}): Promise<Image> {
    const query = { ...options, name, stream: true };
    const hostPaths = { contextDir: path.resolve(contextDir), file: options.file && path.join(path.resolve(contextDir), options.file) };
    const response =
      this.scope.transport.endpoint instanceof PrivateEndpoint
        ? await this.sendBody("POST", "/images/build", { ...query, ...hostPaths }, "")
        : await this.sendBody("POST", "/images/build", query, packDirectory(contextDir));
    for await (const event of response.readEvents()) {
      if (event.name === "image") return decodeImage(event.data);
      onOutput?.(event.data.text);
    }
    throw createTruncatedStreamError();
  }

  /** Stores a local root file system tar, OCI archive or output of `docker save`. */
  async importArchive(archivePath: string, name: string, options: RequestOptions = {}): Promise<Image> {
    await using archive = await fs.open(archivePath);
    return decodeImage(await this.uploadBody("PUT", "/images/archive", { ...options, name }, archive.createReadStream(fileStreamOptions)));
  }

  /** Writes an image to a local archive, which `docker load` accepts. */
  saveArchive(name: string, archivePath: string, options: RequestOptions = {}): Promise<void> {
    return this.downloadFile("/images/archive", { ...options, name }, archivePath);
  }
}
