import { h } from "preact";
import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { StateBadge } from "../../components/StateBadge.js";
import { buildPatchedHref } from "../../lib/router.js";
import { layOutGraph, nodeHeight, nodeWidth } from "./graphLayout.js";

/**
 * Tasks as links, with an arrow from each parent to its children.
 * @param {{graph: Schema<"Graph">, currentID: string}} props
 */
export function DependencyGraph({ graph, currentID }) {
  const graphRef = useRef(/** @type {HTMLElement | null} */ (null));
  const { positions, paths, width, height } = useMemo(() => layOutGraph(graph), [graph]);
  useLayoutEffect(() => {
    graphRef.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  }, []);
  return h("div", { class: "graph", ref: graphRef }, h("div", { style: { width: `${width}px`, height: `${height}px` } },
    h("svg", { width, height, "aria-hidden": true }, paths.map((path) => h("path", { d: path }))),
    graph.nodes.map(({ id, title, status }) => {
      const { x = 0, y = 0 } = positions.get(id) ?? {};
      const style = { left: `${x}px`, top: `${y - nodeHeight / 2}px`, width: `${nodeWidth}px`, height: `${nodeHeight}px` };
      const href = buildPatchedHref({ task: id, tab: "dependencies" });
      return h("a", { key: id, href, title, style, "aria-current": id === currentID || undefined },
        h("span", { class: "truncate" }, title), h("span", { class: "row" }, h(StateBadge, { state: status }), h("code", null, id)));
    })));
}
