// The access page: access rules, users, applications and roles.

import { tabbedPage } from "../controls.js";
import { appsTab, usersTab } from "./accounts.js";
import { rolesTab } from "./roles.js";
import { rulesTab } from "./rules.js";

export default () => tabbedPage("Access", { rules: rulesTab(), users: usersTab, apps: appsTab, roles: rolesTab });
