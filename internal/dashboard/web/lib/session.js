// The bearer token, and whether the server accepts it.
import { Store } from "./store.js";

const tokenKey = "berth.token";
const returnKey = "berth.return";

export const getToken = () => localStorage.getItem(tokenKey) ?? "";

/** @param {string} token */
export const setToken = (token) => localStorage.setItem(tokenKey, token);

/** Stores the location, which the redirects of an OIDC sign-in would lose. */
export const saveReturnLocation = () => sessionStorage.setItem(returnKey, location.hash);

/** Takes the token or the error that the server put in the URL, and removes it from the history. Returns the error. */
function consumeURLParameters() {
  const isRoute = location.hash.startsWith("#/");
  const parameters = new URLSearchParams(`${location.search.slice(1)}&${isRoute ? "" : location.hash.slice(1)}`);
  const token = parameters.get("token");
  const profile = parameters.get("profile");
  if (token) setToken(token);
  const defaultRoute = profile ? `#/overview?${new URLSearchParams({ profile })}` : (sessionStorage.getItem(returnKey) ?? "");
  sessionStorage.removeItem(returnKey);
  history.replaceState(null, "", `/${isRoute ? location.hash : defaultRoute}`);
  return parameters.get("error") ?? "";
}

/** @type {Store<{status: "unknown" | "signed-in" | "signed-out", reason: string}>} */
export const sessionStore = new Store({ status: "unknown", reason: consumeURLParameters() });

export function markSignedIn() {
  if (sessionStore.value.status !== "signed-in") sessionStore.set({ status: "signed-in", reason: "" });
}

/** Shows the sign-in page, after the server has rejected the token. */
export function markRejected() {
  const { status, reason } = sessionStore.value;
  if (status === "signed-out") return;
  sessionStore.set({ status: "signed-out", reason: status === "signed-in" ? "Your session has ended." : reason });
}

/** Has the server revoke the token. If that fails, the user stays signed in and sees why. */
export async function signOut() {
  const response = await fetch("/auth/signout", { method: "POST", headers: { Authorization: `Bearer ${getToken()}` } }).catch(() => {
    throw new Error("You are still signed in, because the dashboard's server did not respond.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  localStorage.removeItem(tokenKey);
  sessionStore.set({ status: "signed-out", reason: "" });
}
