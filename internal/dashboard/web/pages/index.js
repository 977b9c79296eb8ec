import { BoardPage } from "./board/BoardPage.js";
import { LogsPage } from "./logs/LogsPage.js";
import { OverviewPage } from "./overview/OverviewPage.js";
import { ProfilesPage } from "./profiles/ProfilesPage.js";
import { ReviewPage } from "./review/ReviewPage.js";
import { SandboxesPage } from "./sandboxes/SandboxesPage.js";
import { SandboxPage } from "./sandboxes/SandboxPage.js";

/**
 * The pages, by the name in the URL. One with a parent has no entry in the navigation, which highlights the parent.
 * @type {{
 *   name: string, component: import("preact").FunctionComponent, label?: string, icon?: import("../components/Icon.js").IconName,
 *   parent?: string,
 * }[]}
 */
export const pages = [
  { name: "overview", component: OverviewPage, label: "Overview", icon: "overview" },
  { name: "sandboxes", component: SandboxesPage, label: "Sandboxes", icon: "box" },
  { name: "sandbox", component: SandboxPage, parent: "sandboxes" },
  { name: "board", component: BoardPage, label: "Board", icon: "board" },
  { name: "review", component: ReviewPage, label: "Review", icon: "diff" },
  { name: "profiles", component: ProfilesPage, label: "Profiles", icon: "profile" },
  { name: "logs", component: LogsPage, label: "Logs", icon: "logs" },
];
