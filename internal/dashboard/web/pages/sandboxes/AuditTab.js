import { Fragment, h } from "preact";
import { EmptyState } from "../../components/EmptyState.js";
import { Pager } from "../../components/Pager.js";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { SearchInput } from "../../components/SearchInput.js";
import { Select } from "../../components/Select.js";
import { useLive } from "../../hooks/useLive.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { getAddress } from "./address.js";
import { AuditRow } from "./AuditRow.js";

const pageSize = 50;
const kindOptions = [
  { value: "", label: "All events" }, { value: "command", label: "Commands" }, { value: "file", label: "Files" },
  { value: "network", label: "Network" }, { value: "lifecycle", label: "Lifecycle" },
];

/** @param {{sandbox: Schema<"Sandbox">}} props */
export function AuditTab({ sandbox }) {
  const { search = "", kind = "", until, offset: offsetText } = useLocation().params;
  const offset = Number(offsetText) || 0;
  const state = useLive("GET /sandboxes/{task}/search/audit", { ...getAddress(sandbox), search, kind, until, offset, limit: pageSize });
  /** @param {{search?: string, kind?: string}} patch */
  const setFilter = (patch) => updateParams({ ...patch, offset: "", until: "" }, { replace: true });
  /** @param {Schema<"AuditPage">} page */
  const renderPage = ({ events, more }) => {
    if (events.length === 0 && offset === 0) return h(EmptyState, { title: "No event matches", icon: "search" });
    // Later pages count from the newest event of the first, so new events do not shift them.
    /** @param {number} next */
    const setOffset = (next) => updateParams({ offset: next || "", until: next ? (until ?? events[0]?.time) : "" });
    return [
      events.map((event) => h(AuditRow, { key: event.time + event.action, event })),
      h(Pager, { offset, limit: pageSize, count: events.length, hasMore: more, onChange: setOffset }),
    ];
  };
  return h(Fragment, null,
    h("div", { class: "toolbar" },
      h(SearchInput, { label: "Search the audit trail", value: search, onChange: (text) => setFilter({ search: text }) }),
      h(Select, { label: "Kind", name: "kind", value: kind, options: kindOptions, onChange: (value) => setFilter({ kind: value }) })),
    h(Panel, null, h(Resource, { state, render: renderPage })));
}
