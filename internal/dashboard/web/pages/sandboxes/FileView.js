import { h } from "preact";
import { EmptyState } from "../../components/EmptyState.js";
import { Pager } from "../../components/Pager.js";
import { Resource } from "../../components/Resource.js";
import { useRequest } from "../../hooks/useRequest.js";
import { callAPI } from "../../lib/api.js";
import { updateParams } from "../../lib/router.js";

/** A page of the longest lines fits in maxPageBytes, so every page but the last has linesPerPage lines. */
const linesPerPage = 1000;
const maxPageBytes = 2 << 20;
const maxLineBytes = 2000;

/**
 * Shows a page of a file's lines, always as text.
 * @param {{address: SandboxAddress, file: Schema<"FileInfo">, offset: number}} props
 */
export function FileView({ address, file, offset }) {
  const params = { ...address, path: file.path, offset: offset + 1, limit: linesPerPage, max_bytes: maxPageBytes, max_line: maxLineBytes };
  const state = useRequest((signal) => callAPI("GET /sandboxes/{task}/files/lines", params, undefined, signal), [params, file]);
  /** @param {Schema<"LinePage">} page */
  const renderPage = ({ binary, media_type: mediaType, text, total_lines: total }) => {
    if (binary) return h(EmptyState, { title: "This file is not text", icon: "file" }, `It is ${mediaType}. Download it to open it.`);
    if (total === 0) return h(EmptyState, { title: "This file is empty", icon: "file" });
    const lines = text.split("\n").flatMap((line) => {
      const match = /^\s*(\d+)\|(.*)$/s.exec(line);
      return match ? [h("div", { key: match[1], "data-line": match[1] }, h("span", null, match[2]))] : [];
    });
    return [
      h("pre", { class: "file-lines" }, lines),
      h(Pager, { offset, limit: linesPerPage, count: lines.length, total, onChange: (next) => updateParams({ offset: next || "" }) }),
    ];
  };
  return h(Resource, { state, render: renderPage });
}
