import { h } from "preact";
import { useEffect } from "preact/hooks";
import { ActionNotice } from "../../components/ActionNotice.js";
import { useLive } from "../../hooks/useLive.js";

/**
 * Offers a reload once the changes in a sandbox's copy differ from files. If files is empty, it reloads without asking.
 * @param {{address: SandboxAddress, files: Schema<"ProjectChange">[], onReload: () => void}} props
 */
export function OutdatedNotice({ address, files, onReload }) {
  const latestFiles = useLive("GET /sandboxes/{task}/project/changes", address).data?.changes ?? files;
  const isCurrent = latestFiles.length === files.length && latestFiles.every((file, index) => file.version === files[index].version);
  const shouldReload = !isCurrent && files.length === 0;
  useEffect(() => {
    if (shouldReload) onReload();
  }, [shouldReload]);
  if (isCurrent) return null;
  return h(ActionNotice, { tone: "amber", label: "Reload", onClick: onReload }, "The sandbox has changed since you loaded this.");
}
