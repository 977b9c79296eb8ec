import { h } from "preact";
import { useState } from "preact/hooks";
import { FormDialog } from "../../components/FormDialog.js";
import { Notice } from "../../components/Notice.js";
import { SelectField } from "../../components/SelectField.js";
import { TextField } from "../../components/TextField.js";
import { useRequest } from "../../hooks/useRequest.js";
import { callAPI } from "../../lib/api.js";
import { showToast } from "../../lib/toasts.js";

/** @param {Schema<"Availability">} agent */
const formatOption = ({ name, title, installed }) => ({ value: name, label: installed ? title : `${title} (not installed)` });

/**
 * Chooses the agent that does a profile's tasks, and takes its API key.
 * @param {{profile: string, onClose: () => void}} props
 */
export function WorkerDialog({ profile, onClose }) {
  const { data, error } = useRequest((signal) => callAPI("GET /worker", { profile }, undefined, signal), [profile]);
  const [chosenName, setChosenName] = useState("");
  const [apiKey, setAPIKey] = useState("");
  const agents = data?.agents ?? [];
  const agent = agents.find(({ name }) => name === (chosenName || data?.agent))
    ?? agents.find((candidate) => candidate.installed && candidate.has_access) ?? agents.find(({ installed }) => installed) ?? agents.at(0);
  const onSubmit = async () => {
    await callAPI("PUT /worker", { profile }, { agent: agent?.name ?? "", api_key: apiKey });
    showToast(`${agent?.title} does the tasks of ${profile}.`);
  };
  return h(FormDialog, { title: `Agent of “${profile}”`, submitLabel: "Use this agent", disabled: !agent, onSubmit, onClose },
    error && h(Notice, { tone: "red" }, error.message),
    h(SelectField, {
      label: "Agent", name: "agent", value: agent?.name ?? "", options: agents.map(formatOption), onChange: setChosenName,
      hint: "It runs inside each task's sandbox, without permission prompts.",
    }),
    agent && !agent.installed && h(Notice, { tone: "amber" },
      `This machine does not have ${agent.title}. Give each task an image that has it, or run `, h("code", null, agent.install_command)),
    agent && h(TextField, {
      label: "API key", name: "api_key", type: "password", mono: true, value: apiKey, onChange: setAPIKey,
      placeholder: agent.has_access ? "The profile has a key or a login already" : "",
      hint: [
        `It is stored as ${agent.key_variable} in the profile's .env, and sandboxes get only a placeholder. `,
        "To use a subscription instead, log in once with ", h("code", null, `berth -p ${profile} run ${agent.name}`), ".",
      ],
    }));
}
