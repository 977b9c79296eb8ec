import { h } from "preact";
import { LogView } from "../../components/LogView.js";
import { useJobScreen } from "./useJobScreen.js";

const scrollbackLineCount = 2000;

/** @param {{address: SandboxAddress, job: Schema<"Job">}} props */
export function JobScreen({ address, job }) {
  const lines = useJobScreen(address, job, scrollbackLineCount);
  return h("div", { class: "job-screen" }, h(LogView, { text: lines.join("\n"), placeholder: "The screen is empty." }));
}
