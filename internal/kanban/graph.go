package kanban

// maxGraphNodes bounds the ancestors of a Graph, and its descendants.
const maxGraphNodes = 40

// GraphNode is a task in a Graph.
type GraphNode struct {
	ID     string `json:"id"`
	Title  string `json:"title"`
	Status Status `json:"status"`
}

// Graph is a task with the tasks that it waits for and those that wait for it, directly or not.
type Graph struct {
	Nodes     []GraphNode `json:"nodes" doc:"The task, then its nearest 40 ancestors and its nearest 40 descendants."`
	Links     []Link      `json:"links"`
	Truncated bool        `json:"truncated" doc:"There are more ancestors or descendants."`
}

// GetGraph returns the dependency graph around a task.
func (tx *Tx) GetGraph(id string) (Graph, error) {
	graph := Graph{Nodes: queryRecords[GraphNode](tx, "tasks WHERE id = ?", id)}
	if len(graph.Nodes) == 0 {
		return graph, tx.newNotFoundError(id)
	}
	ids := []string{id}
	for _, adjacencyQuery := range []string{
		"links CROSS JOIN tasks ON id = parent_id WHERE child_id = ? LIMIT ?",
		"links CROSS JOIN tasks ON id = child_id WHERE parent_id = ? LIMIT ?",
	} {
		queue := []string{id}
		isQueued := map[string]bool{}
		for index := 0; index < len(queue); index++ {
			for _, node := range queryRecords[GraphNode](tx, adjacencyQuery, queue[index], maxGraphNodes+1) {
				switch {
				case isQueued[node.ID]:
				case len(queue) > maxGraphNodes:
					graph.Truncated = true
				default:
					isQueued[node.ID] = true
					queue = append(queue, node.ID)
					graph.Nodes = append(graph.Nodes, node)
				}
			}
		}
		ids = append(ids, queue[1:]...)
	}
	const among = "IN (SELECT value FROM json_each(?1))"
	graph.Links = queryRecords[Link](tx, "links WHERE parent_id "+among+" AND child_id "+among, ids)
	return graph, nil
}
