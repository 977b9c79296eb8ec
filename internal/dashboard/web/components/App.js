import { Fragment, h } from "preact";
import { useEffect } from "preact/hooks";
import { useStore } from "../hooks/useStore.js";
import { sendRequest } from "../lib/api.js";
import { markSignedIn, sessionStore } from "../lib/session.js";
import { Shell } from "./Shell.js";
import { SignIn } from "./SignIn.js";
import { Toasts } from "./Toasts.js";

export function App() {
  const { status, reason } = useStore(sessionStore);
  useEffect(() => { // after any failure but a 401, the Shell's banner reports it and the stream retries
    sendRequest("/api/v1/events", { method: "HEAD" }).then(markSignedIn, (error) => error.status === 401 || markSignedIn());
  }, []);
  return h(Fragment, null, status === "signed-in" && h(Shell, null), status === "signed-out" && h(SignIn, { reason }), h(Toasts, null));
}
