import { h } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { useRequest } from "../hooks/useRequest.js";
import { sendRequest } from "../lib/api.js";
import { markSignedIn, saveReturnLocation, setToken } from "../lib/session.js";
import { Brand } from "./Brand.js";
import { Form } from "./Form.js";
import { Notice } from "./Notice.js";
import { TextField } from "./TextField.js";

/** @param {{reason: string}} props */
export function SignIn({ reason }) {
  const { data: methods, error } = useRequest(async (signal) => {
    return /** @type {Record<"token" | "password" | "oidc", boolean>} */ (await (await sendRequest("/auth", { signal })).json());
  }, []);
  const [username, setUsername] = useState("");
  const [secret, setSecret] = useState("");
  useLayoutEffect(() => /** @type {HTMLElement | null} */ (document.querySelector(".sign-in :is(a, input)"))?.focus(), [methods]);
  const submitPassword = async () => {
    const response = await sendRequest("/auth/password", { method: "POST", body: JSON.stringify({ username, password: secret }) });
    setToken((await response.json()).token);
    markSignedIn();
  };
  const submitToken = async () => {
    setToken(encodeURIComponent(secret.trim().replace(/^.*token=([^&#]*).*$/, "$1")));
    await sendRequest("/api/v1/events", { method: "HEAD" }).catch((failure) => {
      throw failure.status === 401 ? new Error("That is not the current token.") : failure;
    });
    markSignedIn();
  };
  const secretProps = { type: "password", required: true, value: secret, onChange: setSecret };
  const tokenHint = "Open the URL that berth dashboard printed, or paste it here. It changes at each start.";
  return h("main", { class: "sign-in" }, h("div", { class: "panel stack" },
    h(Brand, null), h("h1", null, "Sign in"),
    (error || reason) && h(Notice, { tone: "red" }, error?.message ?? reason),
    methods?.oidc && h("a", { class: "button primary", href: "/auth/oidc", onClick: saveReturnLocation }, "Continue with your provider"),
    methods?.password && h(Form, { onSubmit: submitPassword, submitLabel: "Sign in" },
      h(TextField, { label: "Name", name: "username", autocomplete: "username", required: true, value: username, onChange: setUsername }),
      h(TextField, { ...secretProps, label: "Password", name: "password", autocomplete: "current-password" })),
    methods?.token && !methods.password && h(Form, { onSubmit: submitToken, submitLabel: "Sign in" },
      h(TextField, { ...secretProps, label: "Token", name: "token", hint: tokenHint }))));
}
