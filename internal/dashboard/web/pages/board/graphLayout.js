// Lays out a dependency graph from left to right, in pixels.

export const nodeWidth = 200;
export const nodeHeight = 64;
const columnGap = 56;
const rowGap = 14;

/** @typedef {{x: number, y: number}} Point */

/**
 * Puts each task in the column after its furthest parent. A link that skips columns
 * gets an empty slot in each of them, so that it passes behind no task.
 * @param {Schema<"Graph">} graph
 * @returns {{positions: Map<string, Point>, paths: string[], width: number, height: number}}
 */
export function layOutGraph({ nodes, links }) {
  const depths = new Map(nodes.map(({ id }) => [id, 0]));
  /** @param {string} id */
  const getDepth = (id) => depths.get(id) ?? 0;
  for (let pass = 0; pass < nodes.length; pass++) {
    for (const link of links) depths.set(link.child_id, Math.max(getDepth(link.child_id), getDepth(link.parent_id) + 1));
  }
  for (const { id } of nodes) { // a task with no parent moves next to its nearest child
    const childDepths = links.filter((link) => link.parent_id === id).map((link) => getDepth(link.child_id));
    if (getDepth(id) === 0 && childDepths.length > 0) depths.set(id, Math.min(...childDepths) - 1);
  }
  /** @type {Map<string, Set<string>>} */
  const predecessors = new Map();
  const routes = links.map(({ parent_id: parent, child_id: child }) => {
    const route = [parent];
    for (let depth = getDepth(parent) + 1; depth < getDepth(child); depth++) {
      route.push(`${parent}/${depth}`);
      depths.set(`${parent}/${depth}`, depth);
    }
    route.push(child);
    route.slice(1).forEach((id, index) => predecessors.set(id, (predecessors.get(id) ?? new Set()).add(route[index])));
    return route;
  });

  /** @param {string} id */
  const getHeight = (id) => (id.includes("/") ? 0 : nodeHeight);
  const columnCount = Math.max(...depths.values()) + 1;
  const columns = Array.from({ length: columnCount }, (_, depth) => [...depths.keys()].filter((id) => getDepth(id) === depth));
  const columnHeights = columns.map((ids) => ids.reduce((sum, id) => sum + getHeight(id) + rowGap, -rowGap));
  const height = Math.max(...columnHeights);
  /** @type {Map<string, Point>} The middle of each left edge. */
  const positions = new Map();
  /** @param {string} id */
  const getMeanInputY = (id) => {
    const inputs = [...predecessors.get(id) ?? []];
    return inputs.length > 0 ? inputs.reduce((sum, input) => sum + (positions.get(input)?.y ?? 0), 0) / inputs.length : height;
  };
  columns.forEach((ids, depth) => {
    let top = (height - columnHeights[depth]) / 2;
    for (const id of ids.toSorted((first, second) => getMeanInputY(first) - getMeanInputY(second))) {
      positions.set(id, { x: depth * (nodeWidth + columnGap), y: top + getHeight(id) / 2 });
      top += getHeight(id) + rowGap;
    }
  });
  const paths = routes.map((route) => formatPath(route.flatMap((id) => positions.get(id) ?? [])));
  return { positions, paths, width: columns.length * (nodeWidth + columnGap) - columnGap, height };
}

/**
 * Returns an SVG path through the columns at points, with an arrowhead.
 * @param {Point[]} points
 */
function formatPath(points) {
  const curves = points.slice(1).map(({ x, y }, index) =>
    `H${x - columnGap}C${x - columnGap / 2} ${points[index].y} ${x - columnGap / 2} ${y} ${x} ${y}`);
  return `M${points[0].x + nodeWidth} ${points[0].y}${curves.join("")}m-6 -4l6 4l-6 4`;
}
