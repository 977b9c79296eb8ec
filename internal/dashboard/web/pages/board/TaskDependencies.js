import { Fragment, h } from "preact";
import { Panel } from "../../components/Panel.js";
import { Resource } from "../../components/Resource.js";
import { useLive } from "../../hooks/useLive.js";
import { callAPI } from "../../lib/api.js";
import { DependencyGraph } from "./DependencyGraph.js";
import { ParentList } from "./ParentList.js";

/** @param {{board: string, id: string, parentIDs: string[]}} props */
export function TaskDependencies({ board, id, parentIDs }) {
  const state = useLive("GET /boards/{board}/tasks/{id}/graph", { board, id });
  /** @param {Schema<"Graph">} graph */
  const renderGraph = (graph) => h(Fragment, null,
    graph.links.length > 0 && h(Panel, {
      title: "Graph", actions: graph.truncated && h("small", null, "Only the nearest tasks are shown. Open one to see further."),
    }, h(DependencyGraph, { graph, currentID: id })),
    h(Panel, { title: "Waits for", padded: true }, h(ParentList, {
      board, childID: id, parents: parentIDs.map((parentID) => graph.nodes.find((node) => node.id === parentID) ?? { id: parentID }),
      onAdd: (parent) => callAPI("PUT /boards/{board}/tasks/{id}/parents/{parent}", { board, id, parent: parent.id }),
      onRemove: (parent) => callAPI("DELETE /boards/{board}/tasks/{id}/parents/{parent}", { board, id, parent }),
    })));
  return h(Resource, { state, render: renderGraph });
}
