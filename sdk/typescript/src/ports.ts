import type { Socket } from "node:net";

import type { RequestOptions } from "./generated/options.ts";
import { PortRoutes } from "./generated/routes.ts";

/** A sandbox's TCP ports. */
export class Ports extends PortRoutes {
  /** Connects to a port on the sandbox's loopback. NotFoundError means that nothing listens on it. */
  async connect(port: number, options: RequestOptions = {}): Promise<Socket> {
    return (await this.upgrade(`/ports/${encodeURIComponent(port)}/tunnel`, options, "tcp")).socket;
  }
}
