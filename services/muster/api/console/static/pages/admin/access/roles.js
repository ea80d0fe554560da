// What each role may do. Roles are fixed, so there is nothing to edit.

import { get } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { sentence } from "../../../lib/format.js";
import { permissionsOf } from "../../../lib/session.js";
import { badge, card } from "../../../ui/parts.js";
import { table } from "../../../ui/table.js";
import { none } from "../controls.js";

/** The title of each kind of thing that there are rights on. */
export const kindsOf = (roles) =>
  new Map(roles.flatMap(permissionsOf).map((each) => [each.resourceType, each.displayName]));

export function rolesTab() {
  const column = (role) => ({
    label: h(".role", h("strong", role.name), role.description),
    cell: ([kind]) => rights(permissionsOf(role).find(({ resourceType }) => resourceType === kind)?.actions ?? []),
  });
  return {
    label: "Roles",
    about: "A role's rights hold in the scope of the rule that gives it. Roles are fixed.",
    load: () => get("authorization/roles"),
    view: (roles) =>
      card(
        "",
        table([{ label: "Rights on", cell: ([, title]) => title }, ...roles.map(column)], [...kindsOf(roles)], {
          key: ([kind]) => kind,
        }),
      ),
  };
}

function rights(actions) {
  if (!actions.length) return none("–");
  return actions.length === 4
    ? badge("Manage", "good")
    : badge(sentence(actions.join(", ")), actions.includes("create") ? "good" : "");
}
