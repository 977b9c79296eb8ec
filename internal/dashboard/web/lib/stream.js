// The page's one event stream. A subscription is the URL of a GET route, whose response the server sends whenever it changes.
// Each new connection subscribes again and gets the current responses, so nothing is missed while disconnected.
import { ApiError, mutationCountStore, openSocket, sendRequest } from "./api.js";
import { Store } from "./store.js";

const maxRetryDelayMs = 5000;
/** The server sends a heartbeat every 5 seconds. */
const silenceTimeoutMs = 15_000;

/** @type {Store<"connecting" | "connected" | "disconnected">} */
export const connectionStore = new Store("connecting");

/** @type {Map<number, {url: string, listener: (state: ResourceState<any>) => void}>} */
const subscriptions = new Map();
let lastID = 0;
let failureCount = 0;
/** The timer of the next attempt while disconnected, and of the silence timeout otherwise. */
let timer = 0;
/** @type {WebSocket | undefined} */
let socket;

/** @param {{type: "subscribe" | "unsubscribe" | "refresh", id?: number, url?: string}} message */
function sendMessage(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify(message));
}

/** A hidden tab has no subscriptions on the server. */
function syncSubscriptions() {
  for (const [id, { url }] of subscriptions) sendMessage(document.hidden ? { type: "unsubscribe", id } : { type: "subscribe", id, url });
}

function resetSilenceTimer() {
  clearTimeout(timer);
  timer = setTimeout(scheduleReconnect, silenceTimeoutMs);
}

function scheduleReconnect() {
  disconnectStream();
  connectionStore.set("disconnected");
  timer = setTimeout(connectStream, Math.min(200 * 2 ** failureCount++, maxRetryDelayMs));
  // A WebSocket does not report the status of a failed handshake. If this request gets a 401, the sign-in page appears.
  sendRequest("/api/v1/events", { method: "HEAD" }).catch(() => {});
}

export function connectStream() {
  disconnectStream();
  socket = openSocket("/api/v1/events", "berth.events");
  socket.onopen = () => {
    failureCount = 0;
    connectionStore.set("connected");
    syncSubscriptions();
  };
  socket.onmessage = (event) => {
    resetSilenceTimer();
    const { id, status, body } = JSON.parse(event.data);
    subscriptions.get(id)?.listener(status < 300 ? { data: body } : { error: new ApiError(status, body) });
  };
  socket.onclose = scheduleReconnect;
  resetSilenceTimer();
}

export function disconnectStream() {
  clearTimeout(timer);
  if (!socket) return;
  socket.onopen = socket.onmessage = socket.onclose = null;
  socket.close();
  socket = undefined;
}

/**
 * Passes each new response of url to listener, until the returned function is called.
 * @param {string} url
 * @param {(state: ResourceState<any>) => void} listener
 */
export function subscribe(url, listener) {
  const id = ++lastID;
  subscriptions.set(id, { url, listener });
  if (!document.hidden) sendMessage({ type: "subscribe", id, url });
  return () => {
    subscriptions.delete(id);
    sendMessage({ type: "unsubscribe", id });
  };
}

document.addEventListener("visibilitychange", syncSubscriptions);
mutationCountStore.subscribe(() => sendMessage({ type: "refresh" }));
