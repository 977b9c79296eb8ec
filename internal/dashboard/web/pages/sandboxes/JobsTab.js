import { Fragment, h } from "preact";
import { useEffect } from "preact/hooks";
import { EmptyState } from "../../components/EmptyState.js";
import { Form } from "../../components/Form.js";
import { Pager } from "../../components/Pager.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { Resource } from "../../components/Resource.js";
import { SearchInput } from "../../components/SearchInput.js";
import { useDraft } from "../../hooks/useDraft.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { buildPatchedHref, updateParams, useLocation } from "../../lib/router.js";
import { getAddress } from "./address.js";
import { describeCommand } from "./commands.js";
import { JobBadge } from "./JobBadge.js";
import { JobView } from "./JobView.js";

const pageSize = 50;

const createJobKey = () => `dashboard-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function JobsTab({ sandbox }) {
  const { search = "", job: jobID, offset: offsetText } = useLocation().params;
  const offset = Number(offsetText) || 0;
  const address = getAddress(sandbox);
  const state = useLive("GET /sandboxes/{task}/search/jobs", { ...address, search, offset, limit: pageSize });
  // The key makes a retry after a lost response return the same job.
  const [draft, updateDraft, clearDraft] = useDraft(`job/${sandbox.name}`, { command: "", key: "" });
  const firstID = state.data?.jobs[0]?.id;
  useEffect(() => {
    if (!jobID && firstID) updateParams({ job: firstID }, { replace: true });
  }, [jobID, firstID]);

  const startJob = async () => {
    const { id } = await callAPI("POST /sandboxes/{task}/jobs", address, draft);
    clearDraft();
    updateParams({ job: id, search: "", offset: "", find: "" });
  };
  /** @param {Event} event */
  const onInput = (event) => updateDraft({ command: /** @type {HTMLInputElement} */ (event.currentTarget).value, key: createJobKey() });
  /** @param {Schema<"Job">} job */
  const renderJob = (job) => h("a", {
    key: job.id, class: "job-item", href: buildPatchedHref({ job: job.id, find: "" }),
    "aria-current": job.id === jobID ? "true" : undefined,
  },
  h("code", { class: "truncate" }, describeCommand(job.command)),
  h("small", { class: "row" }, h(JobBadge, { job }), job.restart && "service", h(RelativeTime, { time: job.started })));
  /** @param {Schema<"JobMatches">} matches */
  const renderJobs = ({ jobs, total }) => {
    if (total === 0 && !search && !jobID) {
      return h(Panel, null, h(EmptyState, { title: "No jobs", icon: "logs" },
        "A job runs in the background, and keeps its log and exit code."));
    }
    /** @param {string} text */
    const setSearch = (text) => updateParams({ search: text, offset: "" }, { replace: true });
    return h("div", { class: "jobs" },
      h("section", { class: "panel job-list" },
        h("header", null, h(SearchInput, { label: "Search jobs", value: search, onChange: setSearch })),
        h("div", null, jobs.map(renderJob), total === 0 && h("p", { class: "panel-note" }, "No job matches.")),
        h(Pager, { offset, limit: pageSize, count: jobs.length, total, onChange: (next) => updateParams({ offset: next || "" }) })),
      jobID && h(JobView, { key: jobID, address, jobID }));
  };
  return h(Fragment, null,
    h(Form, { inline: true, submitLabel: "Start job", onSubmit: startJob }, h("input", {
      class: "mono", name: "command", placeholder: "A command, such as npm test", "aria-label": "Command", required: true,
      autocomplete: "off", spellcheck: false, value: draft.command, onInput,
    })),
    h(Resource, { state, render: renderJobs }));
}
