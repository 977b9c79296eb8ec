/** @param {number} byteCount */
export function formatBytes(byteCount) {
  const exponent = Math.min(4, Math.floor(Math.log2(Math.max(1, byteCount)) / 10));
  const value = byteCount / 1024 ** exponent;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][exponent]}`;
}

/**
 * Returns the two largest units, such as "3m 20s".
 * @param {number} seconds
 */
export function formatDuration(seconds) {
  const total = Math.max(0, Math.round(seconds));
  const counts = [Math.floor(total / 86_400), Math.floor(total / 3600) % 24, Math.floor(total / 60) % 60, total % 60];
  const first = counts.findIndex(Boolean);
  if (first < 0) return "0s";
  return counts.map((count, index) => (count ? count + "dhms"[index] : "")).slice(first, first + 2).join(" ").trim();
}

/**
 * @param {number} count
 * @param {string} singular
 * @param {string} [plural]
 */
export function formatCount(count, singular, plural = singular + (singular.endsWith("x") ? "es" : "s")) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

/** @param {number} cores */
export const formatCPU = (cores) => `${Math.round(cores * 100)}%`;
