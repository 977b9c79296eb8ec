package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// confirmation is the --yes flag of a verb that destroys something.
type confirmation struct {
	app *app
	yes bool
}

func (a *app) addYesFlag(cmd *cobra.Command) *confirmation {
	c := &confirmation{app: a}
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "skip the confirmation")
	return c
}

// requestConsent returns nil if the user agrees to action, whose details it prints. Without a terminal, only --yes agrees.
func (c *confirmation) requestConsent(ctx context.Context, action string, details ...string) error {
	if c.yes {
		return nil
	}
	if !isTerminal(c.app.stdin) {
		c.app.printNotices(details...)
		return fmt.Errorf("this would %s; pass --yes to confirm", action)
	}
	_, _ = fmt.Fprintf(c.app.stderr, "This will %s.\n", escapeControls(action))
	for _, line := range details {
		_, _ = fmt.Fprintln(c.app.stderr, " ", toSingleLine(line))
	}
	_, _ = fmt.Fprint(c.app.stderr, "Continue? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.app.stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case line := <-answer:
		if line != "y" && line != "yes" {
			return errors.New("nothing was changed")
		}
		return nil
	}
}
