import { h } from "preact";
import { useNow } from "../hooks/useNow.js";
import { formatDuration } from "../lib/format.js";

/** @param {{time: string | number | null | undefined}} props time is RFC 3339 text or Unix seconds. Go's zero time renders nothing. */
export function RelativeTime({ time }) {
  const now = useNow();
  const date = new Date(typeof time === "string" ? time : (time ?? 0) * 1000);
  if (!(date.getTime() > 0)) return null;
  const ageSeconds = (now - date.getTime()) / 1000;
  const [amount] = formatDuration(Math.abs(ageSeconds)).split(" ");
  const text = Math.abs(ageSeconds) < 10 ? "just now" : ageSeconds > 0 ? `${amount} ago` : `in ${amount}`;
  return h("time", { dateTime: date.toISOString(), title: date.toLocaleString() }, text);
}
