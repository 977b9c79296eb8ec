import { h } from "preact";
import { Button } from "../../components/Button.js";
import { LogView } from "../../components/LogView.js";
import { Resource } from "../../components/Resource.js";
import { SearchInput } from "../../components/SearchInput.js";
import { useLive } from "../../hooks/useLive.js";
import { useNow } from "../../hooks/useNow.js";
import { callAPI } from "../../lib/api.js";
import { formatBytes, formatCount, formatDuration } from "../../lib/format.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { buildSandboxHref } from "./address.js";
import { describeCommand } from "./commands.js";
import { JobBadge } from "./JobBadge.js";
import { JobLog } from "./JobLog.js";
import { JobScreen } from "./JobScreen.js";
import { downloadJobLog } from "./log-pages.js";

/** @param {{address: SandboxAddress, jobID: string}} props */
export function JobView({ address, jobID }) {
  const { find = "" } = useLocation().params;
  const now = useNow();
  const params = { ...address, job: jobID };
  const state = useLive("GET /sandboxes/{task}/jobs/{job}", params);
  const matches = useLive("GET /sandboxes/{task}/jobs/{job}/matches", find ? { ...params, search: find } : null);
  /** @param {Schema<"LogMatches">} data */
  const renderMatches = ({ lines, total }) => [
    h("p", { class: "panel-note" }, formatCount(total, "matching line"), total > lines.length && `; these are the last ${lines.length}`),
    h(LogView, { text: lines.join("\n"), placeholder: "" }),
  ];
  /** @param {Schema<"Job">} job */
  const renderJob = (job) => {
    const isRunning = job.state === "running";
    const endTime = isRunning ? now : Date.parse(job.ended ?? "");
    const details = [job.id, job.cwd, endTime && formatDuration((endTime - Date.parse(job.started)) / 1000), formatBytes(job.log_bytes)];
    return [
      h("header", null,
        h("div", { class: "job-command" }, h(JobBadge, { job }), h("pre", { tabIndex: 0 }, describeCommand(job.command))),
        h("small", null, details.filter(Boolean).join(" · ")),
        h(SearchInput, { label: "Search the log", value: find, onChange: (text) => updateParams({ find: text }, { replace: true }) }),
        h(Button, { icon: "download", title: "Download the log", onClick: () => downloadJobLog(params, job.log_bytes) }),
        isRunning && job.attachable && h("a", { class: "button", href: buildSandboxHref(address, { tab: "terminal" }) }, "Terminal"),
        isRunning && h(Button, { variant: "danger", onClick: () => callAPI("POST /sandboxes/{task}/jobs/{job}/kill", params) }, "Kill")),
      find ? h(Resource, { state: matches, render: renderMatches }) : h(job.attachable ? JobScreen : JobLog, { address, job }),
    ];
  };
  return h("section", { class: "panel job-view" }, h(Resource, { state, render: renderJob }));
}
