// Not a module, so that it runs before anything is painted in the wrong theme.
{
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const follow = () => {
    document.documentElement.dataset.theme = localStorage.getItem("muster-theme") ?? (dark.matches ? "dark" : "light");
  };
  follow();
  dark.addEventListener("change", follow);
}
