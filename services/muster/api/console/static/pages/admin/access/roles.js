// The Roles tab, which shows what each role may do. Roles are fixed, so there is nothing to edit.

import { get } from "../../../lib/api.js";
import { h } from "../../../lib/dom.js";
import { capitalise } from "../../../lib/format.js";
import { permissionsOf } from "../../../lib/session.js";
import { badge, muted } from "../../../ui/components.js";
import { tableCard } from "../../../ui/table.js";
import { defineTab } from "../controls.js";

/** The title of each resource type that there are permissions on. @param {Api.Role[]} roles */
export const resourceTitles = (roles) =>
  new Map(roles.flatMap(permissionsOf).map((each) => [each.resourceType, each.displayName]));

export const rolesTab = defineTab({
  label: "Roles",
  description: "A role's rights hold in the scope of the rule that gives it. Roles are fixed.",
  load: () => get("authorization/roles"),
  view: (roles) =>
    tableCard([...resourceTitles(roles)].map(([id, title]) => ({ id, title })), [
      { label: "Rights on", cell: ({ title }) => title },
      ...roles.map(roleColumn),
    ]),
});

/** @param {Api.Role} role @returns {Column<{ id: string }>} */
const roleColumn = (role) => ({
  label: h(".role", h("strong", role.name), role.description),
  cell({ id }) {
    const actions = permissionsOf(role).find(({ resourceType }) => resourceType === id)?.actions ?? [];
    if (!actions.length) return muted("–");
    if (actions.length === 4) return badge("Manage", "good");
    return badge(capitalise(actions.join(", ")), actions.includes("create") ? "good" : "");
  },
});
