import { h } from "preact";
import { Button } from "../../components/Button.js";
import { SearchInput } from "../../components/SearchInput.js";
import { Select } from "../../components/Select.js";
import { buildPatchedHref, updateParams, useLocation } from "../../lib/router.js";

const stateOrder = ["running", "paused", "stopped", "parked"];
const sortOptions = [{ value: "", label: "Most active" }, { value: "created", label: "Newest" }, { value: "task", label: "Name" }];

/** A change of filter returns to the first page, and clears a selection that it could hide. */
const resetParams = { offset: "", selected: "" };

/** @param {{stateCounts: Record<string, number>}} props */
export function SandboxFilters({ stateCounts }) {
  const { search = "", label, state = "", sort = "" } = useLocation().params;
  const states = [...new Set(["", ...stateOrder.filter((name) => stateCounts[name]), ...Object.keys(stateCounts), state])];
  const total = Object.entries(stateCounts).reduce((sum, [name, count]) => (name === "removed" ? sum : sum + count), 0);
  /** @param {string} text */
  const setSearch = (text) => updateParams({ ...resetParams, search: text }, { replace: true });
  return h("div", { class: "toolbar" },
    h(SearchInput, { label: "Search sandboxes", value: search, onChange: setSearch }),
    h("nav", { class: "segmented", "aria-label": "State" }, states.map((name) =>
      h("a", { key: name, href: buildPatchedHref({ ...resetParams, state: name }), "aria-current": name === state ? "true" : undefined },
        name || "all", h("small", null, (name ? (stateCounts[name] ?? 0) : total).toLocaleString("en"))))),
    label && h(Button, { icon: "close", title: "Clear the label filter", onClick: () => updateParams({ ...resetParams, label: "" }) },
      h("span", { class: "truncate label-filter" }, label)),
    h("span", { class: "spacer" }),
    h(Select, { label: "Sort", value: sort, options: sortOptions, onChange: (value) => updateParams({ offset: "", sort: value }) }));
}
