package native

import "context"

func (*Backend) checkOverlay(context.Context, string) error { return checkSupported() }
