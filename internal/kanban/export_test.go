package kanban

import "context"

// These run one method of Tx in a transaction of its own.

func (b *Board) Move(ctx context.Context, id string, move Move) (Task, error) {
	if err := move.Action.CheckManual(); err != nil {
		return Task{}, err
	}
	return updateValue(ctx, b, func(tx *Tx) (Task, error) { return tx.Move(id, move) })
}

func (b *Board) Assign(ctx context.Context, id, assignee string) (Task, error) {
	return updateValue(ctx, b, func(tx *Tx) (Task, error) { return tx.Assign(id, assignee, "") })
}

func (b *Board) ListEvents(ctx context.Context, filter EventFilter) ([]Event, error) {
	return viewValue(ctx, b, func(tx *Tx) ([]Event, error) { return tx.ListEvents(filter), nil })
}
