package api

import (
	"cmp"
	"strings"

	"github.com/berth/berth/internal/kanban"
	"github.com/berth/berth/internal/kanban/dispatch"
	"github.com/berth/berth/internal/kanban/worker"
	"github.com/berth/berth/internal/manager"
)

const (
	// defaultActor is who made a change for which the caller names no one.
	defaultActor    = "api"
	defaultTaskPage = 1000
	maxTaskPage     = 10_000
	defaultTaskLog  = 256 << 10
)

func listBoardRoutes() []route {
	const board, task = "/boards/{board}", "/boards/{board}/tasks/{id}"
	return append([]route{
		newRoute("GET /boards", "listBoards", "List the boards, which all profiles share", listBoards),
		newRoute("GET "+board, "getBoard", "Count a board's tasks", withBoard(getBoard)),
		newRoute("GET "+board+"/events", "followBoard", "Follow the changes to a board",
			withBoard(followBoard)).withEvents(map[string]any{"change": kanban.Event{}}),
		newRoute("GET "+board+"/waiting", "explainWaiting", "Say, by task id, why queued tasks do not start", withBoard(explainWaiting)),
		newRoute("POST "+board+"/dispatch", "dispatchBoard", "Start the ready tasks, once", dispatchBoard).requiresSession(),
		newRoute("GET "+board+"/tasks", "listTasks", "List tasks, in the order of dispatch", withBoard(listTasks)),
		newRoute("POST "+board+"/tasks", "createTask", "Add a task; with an API key, its workspace can only be scratch",
			withBoard(createTask)).withCreatedStatus(),
		newRoute("GET "+task, "getTask", "Get a task with its links, comments, runs and events", withBoard(getTask)),
		newRoute("PATCH "+task, "editTask", "Change some of a task's fields", withBoard(editTask)),
		newRoute("GET "+task+"/log", "getTaskLog", "Read the end of what a task's workers have written, a live one included",
			withBoard(getTaskLog)),
		newRoute("POST "+task+"/move", "moveTask", "Move a task, by an action or to a status", withBoard(moveTask)),
		newRoute("POST "+task+"/comments", "commentOnTask", "Comment on a task", withBoard(commentOnTask)).withCreatedStatus(),
		newRoute("PUT "+task+"/parents/{parent}", "linkTask", "Make a task wait for another", withBoard(linkTask)),
		newRoute("DELETE "+task+"/parents/{parent}", "unlinkTask", "Free a task from waiting for another", withBoard(unlinkTask)),
	}, listReviewRoutes()...)
}

// withBoard passes a handler its request's board, after recording the runs that have ended.
func withBoard[In, Out any](fn func(*call, *kanban.Board, In) (Out, error)) func(*call, In) (Out, error) {
	return func(c *call, in In) (out Out, err error) {
		b, err := c.manager.OpenBoard(c.r.PathValue("board"))
		if err != nil {
			return out, err
		}
		dispatch.ReconcileBoard(c.ctx, b, c.Log)
		return fn(c, b, in)
	}
}

func (c *call) getTaskID() string { return c.r.PathValue("id") }

type boardList struct {
	Boards  []string `json:"boards"`
	Current string   `json:"current" doc:"The one that the command line uses."`
}

func listBoards(c *call, _ none) (boardList, error) {
	boards, err := kanban.ListBoards(c.Home.Root)
	current, locateErr := kanban.Locate(c.Home.Root, "")
	return boardList{boards, current.Slug}, cmp.Or(err, locateErr)
}

func getBoard(c *call, b *kanban.Board, _ none) (kanban.Stats, error) { return b.Stats(c.ctx) }

type eventQuery struct {
	After int64  `query:"after" doc:"The id of the last event that the caller has, such as a list's last_event. Without it, only new events are sent."`
	Task  string `query:"task" doc:"Only this task's."`
}

func followBoard(c *call, b *kanban.Board, in eventQuery) (_ writtenResponse, err error) {
	if !c.r.URL.Query().Has("after") {
		if in.After, err = b.LastEvent(c.ctx); err != nil {
			return writtenResponse{}, err
		}
	}
	events := c.newStream()
	events.open()
	filter := kanban.EventFilter{After: c.getLastEventID(in.After), Task: in.Task}
	for change, err := range manager.FollowEvents(c.newDrainContext(), b, c.Log, filter) {
		if err == nil {
			err = events.send("change", change.ID, change)
		}
		if err != nil {
			return writtenResponse{}, events.end(err)
		}
	}
	return writtenResponse{}, events.end(nil)
}

// explainWaiting returns a sentence for each task id.
func explainWaiting(c *call, b *kanban.Board, _ none) (map[string]string, error) {
	const maxTasksPerStatus = 100
	waiting, err := manager.ExplainQueues(c.ctx, b, maxTasksPerStatus, kanban.Ready, kanban.Review, kanban.Triage)
	sentences := map[string]string{}
	for _, task := range waiting {
		sentences[task.ID] = "It " + task.Reason.String()
	}
	return sentences, err
}

// dispatchBoard does not use withBoard, which would record the ended runs before the tick could report them.
func dispatchBoard(c *call, _ none) (dispatch.Report, error) {
	board, err := c.manager.OpenBoard(c.r.PathValue("board"))
	if err != nil {
		return dispatch.Report{}, err
	}
	return manager.RunDispatchTick(c.ctx, board, c.Log)
}

type taskQuery struct {
	Status   kanban.Status `query:"status"`
	Assignee string        `query:"assignee"`
	Tenant   string        `query:"tenant"`
	Search   string        `query:"search" doc:"Words that must all be in the id, title, assignee, tenant, branch, body or command."`
	Archived bool          `query:"archived" doc:"Include archived tasks."`
	Sort     string        `query:"sort" doc:"As for berth kanban list --sort."`
	Offset   int           `query:"offset"`
	Limit    int           `query:"limit" doc:"1,000 by default, 10,000 at most."`
}

type taskList struct {
	Tasks      []kanban.Task `json:"tasks"`
	NextOffset int           `json:"next_offset,omitempty"`
	LastEvent  int64         `json:"last_event" doc:"Follow the board from here to miss no change."`
}

func listTasks(c *call, b *kanban.Board, in taskQuery) (list taskList, err error) {
	limit := min(cmp.Or(in.Limit, defaultTaskPage), maxTaskPage)
	if in.Offset < 0 || limit < 0 {
		return list, newInvalidError("offset and limit cannot be negative, and are %d and %d", in.Offset, in.Limit)
	}
	err = b.View(c.ctx, func(tx *kanban.Tx) (err error) {
		list.LastEvent = tx.LastEvent()
		list.Tasks, err = tx.List(kanban.Filter{
			Status: in.Status, Assignee: in.Assignee, Tenant: in.Tenant, Search: in.Search,
			Archived: in.Archived, Sort: in.Sort, Offset: in.Offset, Limit: limit + 1,
		})
		return err
	})
	list.Tasks = ensureNonNil(list.Tasks)
	if len(list.Tasks) > limit {
		list.Tasks = list.Tasks[:limit]
		list.NextOffset = in.Offset + limit
	}
	return list, err
}

func createTask(c *call, b *kanban.Board, in kanban.Draft) (kanban.Task, error) {
	in.CreatedBy = cmp.Or(in.CreatedBy, defaultActor)
	if c.SessionRoutes {
		return manager.CreateSessionTask(c.ctx, b, in)
	}
	return c.manager.CreateRequestedTask(c.ctx, b, in)
}

func getTask(c *call, b *kanban.Board, _ none) (kanban.Detail, error) {
	return manager.ShowTask(c.ctx, b, c.getTaskID())
}

type taskLogQuery struct {
	Tail int64 `query:"tail" doc:"How many bytes: 256 KiB by default."`
}

func getTaskLog(c *call, b *kanban.Board, in taskLogQuery) (output, error) {
	if in.Tail < 0 {
		return output{}, newInvalidError("tail is %d, and cannot be negative", in.Tail)
	}
	var text strings.Builder
	err := worker.PrintLog(c.ctx, b, c.getTaskID(), cmp.Or(in.Tail, defaultTaskLog), false, &text)
	return output{text.String()}, err
}

type taskEdit struct {
	kanban.Edit
	Assignee *string `json:"assignee" doc:"A profile, or empty for no one."`
}

func editTask(c *call, b *kanban.Board, in taskEdit) (task kanban.Task, err error) {
	err = b.Update(c.ctx, func(tx *kanban.Tx) (err error) {
		if task, err = tx.Edit(c.getTaskID(), in.Edit); err == nil && in.Assignee != nil {
			task, err = tx.Assign(c.getTaskID(), *in.Assignee, "")
		}
		return err
	})
	return task, err
}

type taskMove struct {
	kanban.Move
	To kanban.Status `json:"to" doc:"In place of an action: the status to move to."`
}

func moveTask(c *call, b *kanban.Board, in taskMove) (kanban.Task, error) {
	in.Actor = cmp.Or(in.Actor, defaultActor)
	return manager.MoveTask(c.ctx, b, c.Log, c.getTaskID(), in.To, in.Move)
}

type newComment struct {
	Body   string `json:"body" required:"true"`
	Author string `json:"author"`
}

func commentOnTask(c *call, b *kanban.Board, in newComment) (kanban.Comment, error) {
	return b.Comment(c.ctx, c.getTaskID(), cmp.Or(in.Author, defaultActor), in.Body)
}

func linkTask(c *call, b *kanban.Board, _ none) (none, error) {
	return none{}, b.Link(c.ctx, c.r.PathValue("parent"), c.getTaskID())
}

func unlinkTask(c *call, b *kanban.Board, _ none) (none, error) {
	return none{}, b.Unlink(c.ctx, c.r.PathValue("parent"), c.getTaskID())
}
