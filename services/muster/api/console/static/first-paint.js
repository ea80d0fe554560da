// Not a module, so that it runs before anything is painted in the wrong theme.
document.documentElement.dataset.theme =
  localStorage.getItem("muster-theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
