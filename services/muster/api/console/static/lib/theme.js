// The light and the dark theme, for what draws itself and so cannot use CSS.

export const isDark = () => document.documentElement.dataset.theme === "dark";

export function toggleTheme() {
  const theme = isDark() ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  localStorage.setItem("muster-theme", theme);
}

/** color("accent") is the value of `--accent` in css/theme.css. */
export const color = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
