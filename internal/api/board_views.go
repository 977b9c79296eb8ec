package api

import (
	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/manager"
)

func listBoardViewRoutes() []route {
	const board, task = "/boards/{board}", "/boards/{board}/tasks/{id}"
	return []route{
		newRoute("GET "+task+"/graph", "getTaskGraph", "Get a task's ancestors and descendants, with their titles and statuses",
			withBoard(getTaskGraph)),
		newRoute("GET "+task+"/log/lines", "listTaskLogLines", "Search a task's log, a page at a time", withBoard(listTaskLogLines)),
		newRoute("GET "+board+"/cards", "listCards", "Search the board, and list a page of each column", withBoard(listCards)).requiresSession(),
		newRoute("GET "+board+"/defaults", "getTaskDefaults", "Get the defaults for a new task", withBoard(getTaskDefaults)).requiresSession(),
		newRoute("GET "+task+"/overview", "getTaskOverview", "Get what a task's page shows", withBoard(getTaskOverview)).requiresSession(),
	}
}

func getTaskGraph(c *call, b *kanban.Board, _ none) (graph kanban.Graph, err error) {
	err = b.View(c.ctx, func(tx *kanban.Tx) (err error) {
		graph, err = tx.GetGraph(c.getTaskID())
		return err
	})
	return graph, err
}

func listTaskLogLines(c *call, b *kanban.Board, in manager.TaskLogQuery) (manager.TaskLogPage, error) {
	return c.manager.ReadTaskLogPage(c.ctx, b, c.getTaskID(), in)
}

func listCards(c *call, b *kanban.Board, in manager.CardQuery) (manager.CardBoard, error) {
	return manager.ListCards(c.ctx, b, in)
}

func getTaskDefaults(c *call, b *kanban.Board, _ none) (manager.TaskDefaults, error) {
	return manager.GetTaskDefaults(c.ctx, b)
}

func getTaskOverview(c *call, b *kanban.Board, _ none) (manager.TaskOverview, error) {
	return manager.GetTaskOverview(c.ctx, b, c.getTaskID())
}
