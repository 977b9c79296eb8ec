package api

import "context"

// ReadLastBoardEvent returns the ID of a board's newest event, which is a cheap way to detect that the board has changed.
func (s *Server) ReadLastBoardEvent(ctx context.Context, boardName string) (int64, error) {
	board, err := s.manager.OpenBoard(boardName)
	if err != nil {
		return 0, err
	}
	return board.LastEvent(ctx)
}
