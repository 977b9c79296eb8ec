import { h } from "preact";
import { useState } from "preact/hooks";
import { Button } from "../../components/Button.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Notice } from "../../components/Notice.js";
import { Page } from "../../components/Page.js";
import { Pager } from "../../components/Pager.js";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { BulkActions } from "./BulkActions.js";
import { CreateDialog } from "./CreateDialog.js";
import { NoSandboxes } from "./NoSandboxes.js";
import { SandboxFilters } from "./SandboxFilters.js";
import { SandboxTable } from "./SandboxTable.js";

const pageSize = 50;

export function SandboxesPage() {
  const { search, label, state, sort, offset: offsetText, selected = "" } = useLocation().params;
  const offset = Number(offsetText) || 0;
  const filter = { search, label, state };
  const list = useLive("GET /search/sandboxes", { ...filter, sort, offset, limit: pageSize });
  const [isCreating, setIsCreating] = useState(false);
  /** @param {Schema<"SandboxMatches">} matches */
  const renderList = ({ sandboxes, total, state_counts: stateCounts }) => {
    if (total > 0) {
      return h(Panel, null,
        h(SandboxTable, { sandboxes, selected }),
        h(Pager, { offset, limit: pageSize, count: sandboxes.length, total, onChange: (next) => updateParams({ offset: next || "" }) }));
    }
    if (!search && !label && Object.keys(stateCounts).length === 0) return h(NoSandboxes, { onCreate: () => setIsCreating(true) });
    return h(Panel, null, h(EmptyState, { title: "No sandbox matches", icon: "search" }, "Search by task, project, image or label."));
  };
  const createButton = h(Button, { variant: "primary", icon: "plus", shortcut: "n", onClick: () => setIsCreating(true) }, "New sandbox");
  return h(Page, { title: "Sandboxes", actions: createButton },
    h(SandboxFilters, { stateCounts: list.data?.state_counts ?? {} }),
    list.data?.warning && h(Notice, { tone: "amber" }, list.data.warning),
    h(Resource, { state: list, render: renderList }),
    h(BulkActions, { filter, selected, total: list.data?.total ?? 0 }),
    isCreating && h(CreateDialog, { onClose: () => setIsCreating(false) }));
}
