/**
 * Returns a command for display. `berth run` starts an agent by the path of its launcher, and any other program in a subshell.
 * @param {string} [command]
 */
export function describeCommand(command = "") {
  return command.replace(/^'sh' '[^']*\/\.local\/share\/berth\/agents\/([\w-]+)'/, "$1").replace(/^\(exec (.*)\)$/s, "$1");
}
