// Converts terminal output to styled spans of text. Only SGR sequences have an effect; the others are dropped.

/**
 * @typedef {{
 *   color?: string, backgroundColor?: string, fontWeight?: string, fontStyle?: string, textDecoration?: string, opacity?: string,
 * }} Style
 */

// CSI; OSC up to its terminator or the end of the line; any other escape; and control characters other than tab and newline.
// oxlint-disable-next-line no-control-regex
const controlPattern = /\x1b\[([0-?]*)[ -/]*([@-~]|$)|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?|[\x00-\x08\x0b-\x1f\x7f]/g;

/** @type {Record<number, Style>} */
const attributeStyles = {
  1: { fontWeight: "bold" }, 2: { opacity: "0.7" }, 3: { fontStyle: "italic" }, 4: { textDecoration: "underline" },
  9: { textDecoration: "line-through" }, 22: { fontWeight: undefined, opacity: undefined }, 23: { fontStyle: undefined },
  24: { textDecoration: undefined }, 29: { textDecoration: undefined }, 39: { color: undefined }, 49: { backgroundColor: undefined },
};

/** @param {number} index An index into xterm's palette of 256 colors. */
function getPaletteColor(index) {
  if (index < 16) return `var(--ansi-${index % 8})`;
  if (index >= 232) return `rgb(${Array(3).fill(8 + (index - 232) * 10)})`;
  const levels = [36, 6, 1].map((divisor) => Math.floor((index - 16) / divisor) % 6);
  return `rgb(${levels.map((level) => (level ? 55 + level * 40 : 0))})`;
}

/**
 * @param {Style} previous
 * @param {string} parameters
 */
function applySGR(previous, parameters) {
  let style = { ...previous };
  const codes = parameters.replaceAll("::", ":").split(/[;:]/).map(Number);
  for (let code; (code = codes.shift()) !== undefined;) {
    if (code === 0) style = {};
    else if (code === 38 || code === 48) {
      const color = codes.shift() === 5 ? getPaletteColor(codes.shift() ?? 0) : `rgb(${codes.splice(0, 3)})`;
      style[code === 38 ? "color" : "backgroundColor"] = color;
    } else if (code % 10 < 8 && [3, 9].includes(Math.floor(code / 10))) style.color = getPaletteColor(code % 10);
    else if (code % 10 < 8 && [4, 10].includes(Math.floor(code / 10))) {
      style.backgroundColor = `color-mix(in srgb, ${getPaletteColor(code % 10)} 25%, transparent)`;
    } else Object.assign(style, attributeStyles[code]);
  }
  return style;
}

/**
 * Keeps what follows the last carriage return of each line, as a progress bar would show it.
 * @param {string} text
 */
function collapseCarriageReturns(text) {
  if (!text.includes("\r")) return text;
  return text.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

/** @param {string} output */
export function parseAnsi(output) {
  const text = collapseCarriageReturns(output);
  /** @type {{text: string, style: Style}[]} */
  const spans = [{ text: "", style: {} }];
  let offset = 0;
  for (const match of text.matchAll(controlPattern)) {
    const last = spans[spans.length - 1];
    last.text += text.slice(offset, match.index);
    offset = match.index + match[0].length;
    if (match[2] === "m" && !/^[<-?]/.test(match[1])) spans.push({ text: "", style: applySGR(last.style, match[1]) });
  }
  spans[spans.length - 1].text += text.slice(offset);
  return spans.filter((span) => span.text);
}
