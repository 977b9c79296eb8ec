import { h } from "preact";
import { BoundedList } from "../../components/BoundedList.js";
import { BoundedText } from "../../components/BoundedText.js";
import { Form } from "../../components/Form.js";
import { Panel } from "../../components/Panel.js";
import { RelativeTime } from "../../components/RelativeTime.js";
import { TextField } from "../../components/TextField.js";
import { useDraft } from "../../hooks/useDraft.js";
import { callAPI } from "../../lib/api.js";

/** @param {Schema<"Comment">} comment */
const renderComment = ({ id, author, body, created_at: createdAt }) => h("div", { key: id, class: "entry" },
  h("header", null, h("strong", null, author), h(RelativeTime, { time: createdAt })), h(BoundedText, { text: body }));

/** @param {{board: string, id: string, comments: Schema<"Comment">[]}} props */
export function TaskComments({ board, id, comments }) {
  const [{ body }, updateDraft, clearDraft] = useDraft(`comment/${board}/${id}`, { body: "" });
  const onSubmit = () => callAPI("POST /boards/{board}/tasks/{id}/comments", { board, id }, { body, author: "dashboard" }).then(clearDraft);
  return h(Panel, { title: "Comments" },
    h(BoundedList, { items: comments, limit: 50, fromEnd: true, render: renderComment }),
    h("div", { class: "entry" }, h(Form, { inline: true, submitLabel: "Comment", onSubmit }, h(TextField, {
      label: "Add a comment for the task's workers", name: "body", multiline: true, rows: 1, required: true, value: body,
      onChange: (text) => updateDraft({ body: text }),
    }))));
}
