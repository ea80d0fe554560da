import { h } from "../lib/dom.js";
import { empty } from "../ui/parts.js";

export default () => ({
  title: "Not found",
  still: true,
  view: () => empty("There is no such page", location.pathname, h("a.button", { href: "/" }, "Go to the overview")),
});
