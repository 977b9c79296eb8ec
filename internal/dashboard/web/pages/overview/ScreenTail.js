import { h } from "preact";
import { useJobScreen } from "../sandboxes/useJobScreen.js";
import { TailLines } from "./TailLines.js";

/** An agent draws its input box and status line within this many lines of the end. They do not show what it is doing. */
const footerLineCount = 6;

/** @param {{address: SandboxAddress, job: Schema<"Job">}} props */
export function ScreenTail({ address, job }) {
  const lines = useJobScreen(address, job, 0);
  const footerIndex = lines.findIndex((line, index) => index >= lines.length - footerLineCount && line.includes("─".repeat(20)));
  return h(TailLines, { lines: footerIndex > 0 ? lines.slice(0, footerIndex) : lines });
}
