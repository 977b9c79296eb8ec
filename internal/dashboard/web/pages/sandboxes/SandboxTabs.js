import { Fragment, h } from "preact";
import { Tabs } from "../../components/Tabs.js";
import { useLive } from "../../hooks/useLive.js";
import { buildSandboxHref, getAddress } from "./address.js";
import { AuditTab } from "./AuditTab.js";
import { ChangesTab } from "./ChangesTab.js";
import { FilesTab } from "./FilesTab.js";
import { JobsTab } from "./JobsTab.js";
import { NetworkTab } from "./NetworkTab.js";
import { NotRunning } from "./NotRunning.js";
import { PortsTab } from "./PortsTab.js";
import { SnapshotsTab } from "./SnapshotsTab.js";
import { SummaryTab } from "./SummaryTab.js";
import { TerminalTab } from "./TerminalTab.js";

/**
 * @type {{
 *   id: string, label: string, component?: import("preact").FunctionComponent<{sandbox: Schema<"Sandbox">}>, needsRunning?: true,
 * }[]}
 */
const definitions = [
  { id: "summary", label: "Summary", component: SummaryTab },
  { id: "changes", label: "Changes", component: ChangesTab, needsRunning: true },
  { id: "terminal", label: "Terminal", needsRunning: true },
  { id: "jobs", label: "Jobs", component: JobsTab, needsRunning: true },
  { id: "files", label: "Files", component: FilesTab, needsRunning: true },
  { id: "ports", label: "Ports", component: PortsTab, needsRunning: true },
  { id: "network", label: "Network", component: NetworkTab },
  { id: "snapshots", label: "Snapshots", component: SnapshotsTab },
  { id: "audit", label: "Audit", component: AuditTab },
];

/** @param {{sandbox: Schema<"Sandbox">, tab: string}} props */
export function SandboxTabs({ sandbox, tab }) {
  const isRunning = sandbox.state === "running";
  const { data } = useLive("GET /sandboxes/{task}/search/jobs", isRunning ? { ...getAddress(sandbox), running: true } : null);
  const available = definitions.filter(({ id }) => id !== "changes" || sandbox.copied);
  const current = available.find(({ id }) => id === tab) ?? available[0];
  const tabs = available.map(({ id, label }) => ({
    id, label, href: buildSandboxHref(sandbox, { tab: id }), count: id === "jobs" ? data?.total : undefined,
  }));
  const content = current.needsRunning && !isRunning
    ? h(NotRunning, { sandbox, subject: current.id })
    : current.component && h(current.component, { sandbox });
  return h(Fragment, null,
    h(Tabs, { tabs, current: current.id }),
    content,
    // It stays mounted behind the other tabs, so that a shell survives a look at them.
    h(TerminalTab, { key: "terminal", sandbox, runningJobs: data?.jobs ?? [], isVisible: current.id === "terminal" && isRunning }));
}
