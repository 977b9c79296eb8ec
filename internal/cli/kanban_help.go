package cli

// kanbanDetails holds the help text that follows a kanban verb's summary, by the verb's name.
var kanbanDetails = map[string]string{
	"create": `A dir: workspace is created if it is missing, and needs a backend that can mount it.
Symbolic links in its path are resolved when the task is created. A worktree's repository
may be bare. It defaults to the board's default workdir, else to the current repository.

With --snapshot, the sandbox has the snapshot's packages, settings and services. A scratch
workspace starts as its /workspace, a worktree replaces that, and a dir: is mounted over
it. The snapshot must still exist at the first run. An orchestrator or reviewer whose
profile lacks it gets an ordinary sandbox. A finished task's fork is stopped until gc.`,

	"show": `It also says why the task is waiting (waiting_reason), and where its workspace is
on the host.`,

	"context": `It has the task, its parents' results, its last 10 attempts and its last 30 comments.`,

	"diff": `It prints the warnings of "berth diff". It also names any files that the last run did
not commit, which a merge omits.`,

	"claim": `The task must be ready, in review or in triage, and its parents must have finished.
Pass the printed run id as --run, so that your report is rejected if you have lost the
claim. A claimed task counts towards the limits on running tasks.`,

	"complete": `Each task must be running, ready, blocked or in review, and its parents must have finished.`,

	"block": `The task must be running, ready, todo or in review.

With --kind dependency, it waits in todo until its parents finish, and a review or triage
then continues. The second consecutive block of kind capability or transient moves it to
triage, until a person runs specify.`,

	"schedule": `The task must be todo, ready, running or blocked.`,

	"unblock": `Each task becomes ready, or returns to the review or triage that it was taken from.`,

	"specify": `Each task becomes ready.`,

	"request-review": `The task must be running or ready, and its parents must have finished. The reviewer
becomes its assignee.`,

	"request-changes": `The task must be in review, or running under its reviewer. It becomes ready.`,

	"reclaim": `Each task returns to the status that it was claimed from.`,

	"reopen": `Each task becomes ready for its implementer, and loses its result. Its descendants
return to todo.`,
}
