import { h } from "preact";
import { useState } from "preact/hooks";

/** @typedef {{time: number, value: number}} Point time is in milliseconds. */

const minSpanMs = 60_000;
/** A longer interval between two points is drawn as a gap. */
const maxIntervalMs = 20_000;

/** @param {number} time */
const formatClock = (time) => new Date(time).toLocaleTimeString([], { hour12: false });

/**
 * An area chart whose top is at least minTop. With compact, it is a sparkline without axes.
 * @param {{points: Point[], minTop: number, format: (value: number) => string, label: string, tone: Tone, compact?: boolean}} props
 */
export function TimeChart({ points, minTop, format, label, tone, compact }) {
  const [pointerFraction, setPointerFraction] = useState(/** @type {number | null} */ (null));
  const endTime = points.at(-1)?.time ?? Date.now();
  const spanMs = Math.max(minSpanMs, endTime - (points[0]?.time ?? endTime));
  const top = minTop * 2 ** Math.ceil(Math.log2(Math.max(minTop, ...points.map(({ value }) => value / 1.02)) / minTop));
  /** @type {{x: number, y: number, point: Point}[][]} */
  const segments = [];
  points.forEach((point, index) => {
    if (index === 0 || point.time - points[index - 1].time > maxIntervalMs) segments.push([]);
    segments.at(-1)?.push({ x: 100 - (100 * (endTime - point.time)) / spanMs, y: 100 - (100 * point.value) / top, point });
  });
  const plot = h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${label} over time` },
    segments.map((segment) => {
      const line = segment.map(({ x, y }) => `${x.toFixed(2)} ${y.toFixed(2)}`).join(" ");
      return [
        h("path", { class: "chart-area", d: `M${segment[0].x} 100 ${line} V100z` }), h("path", { class: "chart-line", d: `M${line} h0` }),
      ];
    }));
  if (compact) return h("div", { class: "sparkline", "data-tone": tone }, plot);

  const hovered = pointerFraction === null ? undefined : segments.flat().find(({ x }) => x >= pointerFraction * 100);
  /** @param {PointerEvent} event */
  const onPointerMove = (event) => {
    const { left, width } = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    setPointerFraction((event.clientX - left) / width);
  };
  return h("figure", { class: "chart", "data-tone": tone, "data-point-count": points.length },
    h("div", { class: "chart-values" }, [top, top / 2, 0].map((value) => h("small", null, format(value)))),
    h("div", { class: "chart-plot", onPointerMove, onPointerLeave: () => setPointerFraction(null) }, plot,
      hovered && h("div", { class: hovered.x > 50 ? "chart-cursor flipped" : "chart-cursor", style: { left: `${hovered.x}%` } },
        h("span", null, `${format(hovered.point.value)} at ${formatClock(hovered.point.time)}`))),
    h("div", { class: "chart-times" }, [endTime - spanMs, endTime].map((time) => h("small", null, formatClock(time)))));
}
