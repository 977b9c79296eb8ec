import { h } from "preact";
import { ActionNotice } from "../../components/ActionNotice.js";
import { AnsiText } from "../../components/AnsiText.js";
import { EmptyState } from "../../components/EmptyState.js";
import { Page } from "../../components/Page.js";
import { Resource } from "../../components/Resource.js";
import { SearchInput } from "../../components/SearchInput.js";
import { Select } from "../../components/Select.js";
import { useLive } from "../../hooks/useLive.js";
import { updateParams, useLocation } from "../../lib/router.js";
import { LogPane } from "./LogPane.js";

const linesPerPage = 300;
const levelOptions = [
  { value: "", label: "All levels" }, { value: "info", label: "Info and above" }, { value: "warn", label: "Warnings and errors" },
  { value: "error", label: "Errors" },
];
const timeFormat = new Intl.DateTimeFormat("en", {
  month: "short", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

/** @param {Schema<"LogEntry">} entry */
const renderEntry = ({ time, level, text }) => h("div", { class: "log-entry", "data-level": level },
  h("time", { dateTime: time }, time && timeFormat.format(new Date(time))), h("b", null, level), h("span", null, h(AnsiText, { text })));

/** The log of the profile's gateway, or of the supervised dashboard. */
export function LogsPage() {
  const { profile, service = "gateway", level = "", search = "", before } = useLocation().params;
  const minLevel = /** @type {Operations["GET /logs/{service}"]["params"]["level"]} */ (level);
  const state = useLive("GET /logs/{service}", { service, level: minLevel, search, before, lines: linesPerPage });
  /** @param {import("../../lib/router.js").ParamsPatch} patch */
  const setFilter = (patch) => updateParams({ ...patch, before: "" }, { replace: true });
  const showNewest = () => updateParams({ before: "" });
  const emptyText = service === "gateway" ? "The gateway writes here once it has been started."
    : "Only a supervised dashboard writes here. This one logs to its terminal.";
  /** @param {Schema<"ServiceLog">} page */
  const renderPage = (page) => {
    if (page.entries.length === 0 && (search || level)) return h(EmptyState, { title: "No line matches", icon: "search" });
    if (page.entries.length === 0) return h(EmptyState, { title: "The log is empty", icon: "logs" }, emptyText);
    const onShowEarlier = page.earlier ? () => updateParams({ before: page.earlier }) : undefined;
    return h(LogPane, { page, onShowEarlier, onShowNewest: before ? showNewest : undefined }, page.entries.map(renderEntry));
  };
  const serviceOptions = [{ value: "gateway", label: `Gateway of ${profile}` }, { value: "dashboard", label: "Dashboard" }];
  return h(Page, { title: "Logs", fill: true },
    h("div", { class: "toolbar" },
      h(SearchInput, { label: "Search the whole log", value: search, onChange: (text) => setFilter({ search: text }) }),
      h(Select, {
        label: "Log", name: "service", value: service, options: serviceOptions, onChange: (name) => setFilter({ service: name }),
      }),
      h(Select, { label: "Level", name: "level", value: level, options: levelOptions, onChange: (name) => setFilter({ level: name }) })),
    before && state.error?.code === "not_found"
      ? h(ActionNotice, { tone: "amber", label: "Show the newest lines", onClick: showNewest }, "That part of the log has been deleted.")
      : h(Resource, { state, render: renderPage }));
}
