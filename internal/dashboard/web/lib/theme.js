const storageKey = "berth.theme";

/** Without a stored theme, the page follows the system's. */
export function applyStoredTheme() {
  const theme = localStorage.getItem(storageKey);
  if (theme) document.documentElement.dataset.theme = theme;
}

export function toggleTheme() {
  const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.setItem(storageKey, (document.documentElement.dataset.theme ?? systemTheme) === "dark" ? "light" : "dark");
  applyStoredTheme();
}
