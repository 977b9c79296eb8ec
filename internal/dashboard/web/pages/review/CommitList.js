import { h } from "preact";
import { BoundedText } from "../../components/BoundedText.js";
import { formatCount } from "../../lib/format.js";

/**
 * The worker's summary of a branch, and its commits.
 * @param {{changes: Schema<"BranchChanges">, summary: string}} props
 */
export function CommitList({ changes: { commits, commit_count: commitCount }, summary }) {
  return h("div", { class: "panel commit-list" },
    summary && h(BoundedText, { text: summary, lineLimit: 4 }),
    h("details", null,
      h("summary", { class: "muted" },
        formatCount(commitCount, "commit"), commitCount > commits.length && `; the newest ${commits.length}`),
      commits.map(({ id, subject, author }) =>
        h("p", { key: id }, h("code", { class: "muted" }, id.slice(0, 8)), " ", subject, " ", h("small", null, author)))));
}
