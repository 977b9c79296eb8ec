import { h } from "preact";
import { useLive } from "../../hooks/useLive.js";
import { parseAnsi } from "../../lib/ansi.js";
import { TailLines } from "./TailLines.js";

const tailBytes = 2000;

/** @param {{address: SandboxAddress, job: Schema<"Job">}} props */
export function OutputTail({ address, job }) {
  const { data } = useLive("GET /sandboxes/{task}/jobs/{job}/log", { ...address, job: job.id, offset: -tailBytes, limit: tailBytes });
  return h(TailLines, { lines: parseAnsi(data?.text ?? "").map(({ text }) => text).join("").split("\n") });
}
