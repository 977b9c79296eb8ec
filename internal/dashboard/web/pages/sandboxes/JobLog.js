import { h } from "preact";
import { useMemo } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { LogView } from "../../components/LogView.js";
import { formatBytes } from "../../lib/format.js";
import { useJobLog } from "./useJobLog.js";

/** @param {{address: SandboxAddress, job: Schema<"Job">}} props */
export function JobLog({ address, job }) {
  const { chunks, startOffset, loadEarlier } = useJobLog(address, job);
  const text = useMemo(() => {
    const decoder = new TextDecoder();
    return chunks.map(({ bytes }) => decoder.decode(bytes, { stream: true })).join("");
  }, [chunks]);
  const earlierBytes = startOffset - job.dropped_bytes;
  const placeholder = job.log_bytes > 0 ? "Loading…" : job.state === "running" ? "No output yet." : "No output.";
  return h(LogView, { text, placeholder }, startOffset > 0 && h("div", { class: "show-more muted" }, earlierBytes > 0
    ? h(Button, { small: true, onClick: loadEarlier }, `Load earlier output (${formatBytes(earlierBytes)})`)
    : `The log has dropped its first ${formatBytes(job.dropped_bytes)}.`));
}
