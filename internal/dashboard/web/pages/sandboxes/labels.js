/**
 * Parses lines of KEY=VALUE.
 * @param {string} text
 */
export function parseLabels(text) {
  return Object.fromEntries(text.split("\n").map((line) => line.trim()).filter(Boolean).map((line) => {
    const index = line.indexOf("=");
    if (index < 1) throw new Error(`The label "${line}" is not KEY=VALUE.`);
    return [line.slice(0, index).trim(), line.slice(index + 1).trim()];
  }));
}

/** @param {Record<string, string>} [labels] */
export const formatLabels = (labels = {}) => Object.entries(labels).map(([key, value]) => `${key}=${value}`).join("\n");
