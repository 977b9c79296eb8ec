// Package scenarios tests `berth run`, `berth attach` and worker.agent through the command line.
package scenarios
